#!/bin/bash
# Runs a gpn-dgl command through one torchrun on each node. It saves when it is cancelled or near its time limit, but
# does not requeue, because torchrun's exit code hides why it stopped. srun.sbatch does.
#
#   WORKERS_PER_HOST=4 sbatch --gres gpu:4 distributed/torchrun.sbatch train graph.npz --out runs/mine
#
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=2
#SBATCH --time=4:00:00
# torchrun passes TERM on. USR1 and USR2 would kill it, and leave its workers behind.
#SBATCH --signal=TERM@120

trap : TERM

first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
address=$(sinfo --noheader --Node --nodes "$first_node" --format %o | head -n 1)
port=$(python -c 'import socket; print(socket.create_server(("", 0)).getsockname()[1])') # free on this, the first node

srun --kill-on-bad-exit --cpus-per-task "$SLURM_CPUS_PER_TASK" bash -c 'exec torchrun --node-rank "$SLURM_NODEID" "$@"' - \
  --nnodes "$SLURM_JOB_NUM_NODES" --nproc-per-node "${WORKERS_PER_HOST:-1}" \
  --master-addr "$address" --master-port "$port" -m gpn_dgl "$@"
