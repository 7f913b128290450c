# accelerate launch recipes/pan.py --config recipes/configs/pan-best.yaml --train_file train.jsonl --dev_file dev.jsonl
# The authorship model that did best on unseen sources: a linear probe on frozen DistilRoBERTa.
format_version: 1
model_name_or_path: distilbert/distilroberta-base
output_dir: out/pan-best
max_length: 256
linear_probe: true
probe_penalty: 0.03
auxiliary_heads: false
