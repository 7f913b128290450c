# accelerate launch recipes/pan.py --config recipes/configs/pan-gemma-2-2b-lora.yaml --train_file train.jsonl --dev_file dev.jsonl
# The PAN paper's Gemma-2 system, with LoRA. Gemma is gated: accept its terms on the Hub and run `hf auth login`.
# For QLoRA, add --load_in_4bit.
format_version: 1
model_name_or_path: google/gemma-2-2b
output_dir: out/pan-gemma-2-2b
max_length: 512
num_train_epochs: 10
learning_rate: 2e-4
per_device_train_batch_size: 4
per_device_eval_batch_size: 4
gradient_accumulation_steps: 4
use_peft: true
lora_r: 16
lora_alpha: 32
bf16: true
activation_checkpointing: true
undo_evasion: false
