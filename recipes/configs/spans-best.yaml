# accelerate launch recipes/machine.py --config recipes/configs/spans-best.yaml --train_file train.jsonl --dev_file dev.jsonl
# Scores each sentence: DistilRoBERTa, fine-tuned token by token on spliced crops of rows with `spans`.
format_version: 1
model_name_or_path: distilbert/distilroberta-base
output_dir: out/spans-best
max_length: 256
mean_pooling: true
num_train_epochs: 1
learning_rate: 6.0e-5
per_device_train_batch_size: 16
