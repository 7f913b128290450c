# accelerate launch recipes/custom.py --config recipes/configs/convabuse.yaml --train_file train.jsonl --dev_file dev.jsonl
# ConvAbuse (Cercas Curry, Abercrombie and Rieser, EMNLP 2021): one model that learns from the annotators' votes.
# To train on the majority label instead, add --labels hard.
format_version: 1
model_name_or_path: sentence-transformers/all-MiniLM-L6-v2
output_dir: out/convabuse
labels: soft
decode_votes: true
mean_pooling: false
fit_thresholds: false
num_train_epochs: 3
learning_rate: 1e-4
metric_for_best_model: decoded_mean_icm_soft_norm
heads:
  - name: abusive
    votes: true
  - name: directness
    votes: true
    parent: abusive
    parent_class: YES
  - name: types
    votes: true
    kind: multi
    weight: 7  # this head's loss is a mean over seven tags, most of them rare, so it would otherwise count for little
    parent: abusive
    parent_class: YES
