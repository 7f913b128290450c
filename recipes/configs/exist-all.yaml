# accelerate launch recipes/exist.py --config recipes/configs/exist-all.yaml --train_file train.json --dev_file dev.json
# The default EXIST system: one model for all three subtasks, trained on the official soft labels.
format_version: 1
task: all
model_name_or_path: FacebookAI/xlm-roberta-large
output_dir: out/exist-all
