# accelerate launch recipes/pan.py --config recipes/configs/pan-roberta-base.yaml --train_file train.jsonl --dev_file dev.jsonl
# The PAN paper's RoBERTa system. For the paper's baseline, add --auxiliary_heads false.
format_version: 1
model_name_or_path: FacebookAI/roberta-base
output_dir: out/pan-roberta-base
max_length: 512
num_train_epochs: 10
learning_rate: 2e-5
per_device_train_batch_size: 16
undo_evasion: false
