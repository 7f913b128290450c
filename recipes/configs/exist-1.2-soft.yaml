# accelerate launch recipes/exist.py --config recipes/configs/exist-1.2-soft.yaml --train_file train.json --dev_file dev.json
# The EXIST paper's system for subtask 1.2 with soft labels.
format_version: 1
task: "1.2"
labels: soft
model_name_or_path: FacebookAI/xlm-roberta-large
output_dir: out/exist-1.2-soft
cleaning: letters
undo_evasion: false
augment: [aeda, mlm, code_switch, back_translation]
learning_rate: 3e-5
weight_decay: 0.01
warmup_steps: 0.1
per_device_train_batch_size: 16
num_train_epochs: 10
metric_for_best_model: micro_f1
early_stopping_patience: 3
