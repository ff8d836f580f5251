# Two nodes with four GPUs each. Copy this, and fill in your cluster's names; `gpn-dgl submit --help` explains each line.
nodes: 2
gpus: 4
cpus: 8
mem: 256G
time: 4h
partition: gpu
prepare_partition: cpu
# account: my-project
# gpu_type: h100
# sbatch: [exclusive, mail-type=FAIL]
# setup:
#   - module load cuda
#   - export GPN_DGL_CACHE=/scratch/$USER/gpn-dgl
#   - export GLOO_SOCKET_IFNAME=ib0 NCCL_SOCKET_IFNAME=ib0
