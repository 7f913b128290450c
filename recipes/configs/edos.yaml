# accelerate launch recipes/custom.py --config recipes/configs/edos.yaml --train_file train.csv --dev_file dev.csv
# EDOS (Kirk, Yin, Vidgen and Röttger, SemEval-2023 Task 10): one small model with a head for each of the three
# levels of labels: sexist or not, the category of sexism, and its fine-grained type (the "vector").
format_version: 1
model_name_or_path: sentence-transformers/all-MiniLM-L6-v2
output_dir: out/edos
mean_pooling: false
fit_thresholds: false
num_train_epochs: 3
learning_rate: 1e-4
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
