# accelerate launch recipes/machine.py --config recipes/configs/machine-best.yaml --train_file train.jsonl wide_train.jsonl --dev_file dev.jsonl
# The human-or-machine detector that did best across unseen sources: one epoch of DistilRoBERTa.
# The file lives in the package, since `build` takes the window and the noise from it.
format_version: 1
model_name_or_path: distilbert/distilroberta-base
output_dir: out/machine-best
num_train_epochs: 1
learning_rate: 5e-5
per_device_train_batch_size: 32
max_length: 128
# These keep the model from taking typos or broken sentences as signs of a human writer.
typos: 0.15
shuffled_words: 0.6
