# accelerate launch recipes/machine.py --config recipes/configs/spans-best.yaml --train_file train.jsonl --dev_file dev.jsonl
# A detector that scores each sentence: a linear probe on the token states of frozen RoBERTa-base.
# The training rows need a `spans` column, with the ranges of characters that a machine wrote.
format_version: 1
model_name_or_path: FacebookAI/roberta-base
output_dir: out/spans-best
max_length: 256
linear_probe: true
mean_pooling: true
probe_layers: [0, 4, 6]
probe_penalty: 0.3
