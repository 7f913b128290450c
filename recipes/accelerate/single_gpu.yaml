# accelerate launch --config_file recipes/accelerate/single_gpu.yaml recipes/pan.py ...
# One GPU. mixed_precision is off here because hf_detect chooses the precision itself; see --bf16.
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
mixed_precision: "no"
gpu_ids: "0"
num_machines: 1
num_processes: 1
use_cpu: false
