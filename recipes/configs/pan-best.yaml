# accelerate launch recipes/pan.py --config recipes/configs/pan-best.yaml --train_file train.jsonl --dev_file dev.jsonl
# The paper's system on DistilRoBERTa, with spliced and cropped texts, for sources that training never saw.
format_version: 1
model_name_or_path: distilbert/distilroberta-base
output_dir: out/pan-best
remix: true
max_length: 256
num_train_epochs: 0.688  # on our data, the steps of one epoch without the made texts
learning_rate: 5e-5
per_device_train_batch_size: 16
undo_evasion: false
