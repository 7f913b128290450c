# accelerate launch recipes/machine.py --config recipes/configs/machine-best.yaml --train_file train.jsonl wide_train.jsonl --dev_file dev.jsonl
# Our human-or-machine detector, chosen on five unseen sources: a linear probe on the embeddings and two layers
# of frozen RoBERTa-base. The file lives in the package, since `build` takes its settings from it.
format_version: 1
model_name_or_path: FacebookAI/roberta-base
output_dir: out/machine-best
max_length: 128
linear_probe: true
mean_pooling: true
probe_layers: [0, 4, 8]
probe_penalty: 0.03
# These keep the model from taking letter case, typos or broken sentences as signs of a human writer.
cleaning: lowercase
typos: 0.15
shuffled_words: 0.6
