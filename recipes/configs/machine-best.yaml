# accelerate launch recipes/machine.py --config recipes/configs/machine-best.yaml --train_file train.jsonl --dev_file dev.jsonl
# Human or machine, on unseen sources: a linear probe on the lower half of frozen RoBERTa-base.
format_version: 1
model_name_or_path: FacebookAI/roberta-base
output_dir: out/machine-best
max_length: 128
linear_probe: true
mean_pooling: true
probe_layers: [0, 6]
probe_penalty: 2
# Neither letter case, nor typing errors, nor broken sentences may count as signs of a human.
cleaning: lowercase
typos: 0.15
shuffled_words: 0.6
