# accelerate launch recipes/exist.py --config recipes/configs/exist-all.yaml --train_file train.json --dev_file dev.json
# Our default: one model for the three subtasks, trained on the official soft golds.
format_version: 1
task: all
model_name_or_path: FacebookAI/xlm-roberta-large
output_dir: out/exist-all
