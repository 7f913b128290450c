# accelerate launch --config_file recipes/accelerate/single_gpu.yaml recipes/pan.py ...
# The recipes choose their own precision, so none is set here.
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
mixed_precision: "no"
gpu_ids: "0"
num_machines: 1
num_processes: 1
use_cpu: false
