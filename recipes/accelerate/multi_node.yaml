# accelerate launch --config_file recipes/accelerate/multi_node.yaml --machine_rank RANK --main_process_ip ADDRESS recipes/pan.py ...
# Several machines. Run the command on each, with that machine's rank and the address of the machine with rank 0.
# num_processes is the number of GPUs in all machines together.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
mixed_precision: "no"
gpu_ids: all
num_machines: 2
num_processes: 8
main_process_port: 29500
rdzv_backend: static
same_network: true
use_cpu: false
