# hf-detect ablate recipes/ablations/convabuse-losses.yaml --output out/convabuse-losses --train_file train.jsonl --evaluate_on dev.jsonl
# Measures what the EXIST paper's losses each add: soft labels, label smoothing and class weights.
format_version: 1
task: custom
seeds: [1, 2, 3]
metrics: [abusive_macro_f1, abusive_macro_recall, directness_macro_recall, types_macro_recall, mean_icm_soft_norm]
settings:
  config: ../configs/convabuse.yaml
  decode_votes: false
  dev_fraction: 0.1
  eval_strategy: no
  save_strategy: no
  metric_for_best_model: mean_icm_soft_norm
variants:
  - name: Soft labels
  - name: Soft labels, smoothed
    heads:
      - {name: abusive, votes: true, smoothing: 0.1}
      - {name: directness, votes: true, parent: abusive, parent_class: YES}
      - {name: types, votes: true, kind: multi, weight: 7, parent: abusive, parent_class: YES, smoothing: 0.1}
  - name: Hard labels
    labels: hard
  - name: Hard labels, class weights
    labels: hard
    heads:
      - {name: abusive, votes: true, balanced: true}
      - {name: directness, votes: true, parent: abusive, parent_class: YES, balanced: true}
      - {name: types, votes: true, kind: multi, weight: 7, parent: abusive, parent_class: YES}
