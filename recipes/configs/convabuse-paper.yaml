# accelerate launch recipes/custom.py --config recipes/configs/convabuse-paper.yaml --train_file train.jsonl --label_columns abusive
# The EXIST paper's recipe for soft labels, applied to ConvAbuse with MiniLM, for one epoch instead of the paper's ten.
# The paper trains one model for each level of the hierarchy, so choose the level with --label_columns.
format_version: 1
model_name_or_path: sentence-transformers/all-MiniLM-L6-v2
output_dir: out/convabuse-paper
labels: soft
cleaning: letters
undo_evasion: false
augment: [aeda, mlm, code_switch, back_translation]
mean_pooling: false
all_windows: false
fit_thresholds: false
dev_fraction: 0.1
num_train_epochs: 1
learning_rate: 3e-5
metric_for_best_model: micro_f1
heads:
  - name: abusive
    votes: true
    smoothing: 0.1
  - name: directness
    votes: true
    parent: abusive
    parent_class: YES
  - name: types
    votes: true
    kind: multi
    smoothing: 0.1
    parent: abusive
    parent_class: YES
