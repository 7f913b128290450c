# accelerate launch recipes/pan.py --config recipes/configs/pan-demo.yaml
# A quick demonstration. Without a train_file, the recipe trains a small model on the model-written sample in the package.
format_version: 1
output_dir: out/demo
overwrite_output_dir: true
