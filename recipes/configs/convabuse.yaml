# accelerate launch recipes/custom.py --config recipes/configs/convabuse.yaml --train_file train.jsonl --dev_file dev.jsonl
# ConvAbuse (Cercas Curry, Abercrombie and Rieser, EMNLP 2021), from each annotator's vote. For majorities, add --labels hard.
format_version: 1
model_name_or_path: sentence-transformers/all-MiniLM-L6-v2
output_dir: out/convabuse
labels: soft
decode_votes: true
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
    weight: 7  # its loss is a mean over seven types, most of them rare
    parent: abusive
    parent_class: YES
