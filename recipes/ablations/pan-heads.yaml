# hf-detect ablate recipes/ablations/pan-heads.yaml --output out/pan-heads --train_file train.jsonl --dev_file dev-select.jsonl --evaluate_on dev.jsonl ood_dev.jsonl
# Tests whether the PAN paper's auxiliary binary heads and their override help, at a size that a CPU can train.
format_version: 1
task: pan
seeds: [42]
metrics: [macro_recall, without_override.macro_recall, false_positives.rate]
settings:
  config: ../configs/pan-roberta-base.yaml
  model_name_or_path: distilbert/distilroberta-base
  max_length: 128
  num_train_epochs: 1
  learning_rate: 5e-5
variants:
  - name: Binary heads
  - name: No binary heads
    auxiliary_heads: false
