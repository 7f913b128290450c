# accelerate launch recipes/custom.py --config recipes/configs/edos-best.yaml --train_file train.csv --dev_file dev.csv
# The best EDOS model that we measured: one RoBERTa-base with a head for each of the three levels of labels.
format_version: 1
model_name_or_path: FacebookAI/roberta-base
output_dir: out/edos-best
mean_pooling: true
fit_thresholds: false
num_train_epochs: 3
learning_rate: 5e-5
per_device_train_batch_size: 32
heads:
  - name: label_sexist
  - name: label_category
    parent: label_sexist
    parent_class: sexist
    balanced: true
  - name: label_vector
    parent: label_sexist
    parent_class: sexist
    balanced: true
