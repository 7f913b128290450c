# hf-detect ablate recipes/ablations/pan-heads.yaml --output out/pan-heads --train_file train.jsonl --evaluate_on dev.jsonl ood_dev.jsonl
# The PAN paper's table, at a size that a CPU can train. The heads without their override are the second metric.
format_version: 1
task: pan
seeds: [1, 2, 3]
metrics: [macro_recall, without_override.macro_recall, false_positives.rate]
settings:
  config: ../configs/pan-roberta-base.yaml
  model_name_or_path: distilbert/distilroberta-base
  max_length: 128
  num_train_epochs: 4
  learning_rate: 5e-5
  max_train_samples: 4000
  dev_fraction: 0.08
variants:
  - name: Baseline
    auxiliary_heads: false
  - name: Binary heads
  - name: Contrastive
    contrastive_weight: 0.1
    contrastive_column: model
