# accelerate launch --config_file recipes/accelerate/multi_gpu.yaml --num_processes 4 recipes/pan.py ...
# Several GPUs in one machine. Set --num_processes to the number of GPUs.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
mixed_precision: "no"
gpu_ids: all
num_machines: 1
num_processes: 2
use_cpu: false
