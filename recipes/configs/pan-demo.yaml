# accelerate launch recipes/pan.py --config recipes/configs/pan-demo.yaml
# With no train_file, the recipe takes the model-written sample and the demo's settings from the package.
format_version: 1
output_dir: out/demo
overwrite_output_dir: true
