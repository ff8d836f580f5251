#!/bin/bash
# Runs a gpn-dgl command with a worker for each Slurm task, and requeues it at the time limit.
#
#   sbatch --ntasks-per-node 4 --gres gpu:4 distributed/srun.sbatch train graph.npz --out runs/mine
#
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=2
#SBATCH --time=4:00:00
#SBATCH --signal=USR2@120
#SBATCH --requeue
#SBATCH --open-mode=append

trap : TERM # when the job is cancelled, it lasts until the workers have saved

srun --kill-on-bad-exit --cpus-per-task "$SLURM_CPUS_PER_TASK" python -m gpn_dgl "$@"
code=$?

# 140 is a stop by USR2. A cancelled job ends with 143, and stays ended.
if ((code == 140 && ${SLURM_RESTART_COUNT:-0} < 10)); then
  scontrol requeue "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}"
fi
exit $code
