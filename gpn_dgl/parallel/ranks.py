"""This process's place among those that torchrun or srun started. Nothing here imports torch."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Rank:
    number: int
    size: int
    local: int  # among those on its node
    by_srun: bool = False


def launched_rank() -> Rank | None:
    """torchrun comes first, because srun may have started torchrun."""
    variables = os.environ
    if {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= variables.keys():
        return Rank(int(variables["RANK"]), int(variables["WORLD_SIZE"]), int(variables.get("LOCAL_RANK", 0)))
    # A batch script or an interactive shell has the job's variables too, but is alone.
    if (tasks := int(variables.get("SLURM_STEP_NUM_TASKS", 1))) > 1 and "SLURM_PTY_PORT" not in variables:
        return Rank(int(variables["SLURM_PROCID"]), tasks, int(variables["SLURM_LOCALID"]), by_srun=True)
    return None


def slurm_job() -> str | None:
    """Names the Slurm job that this process is part of. A requeued job keeps its name."""
    job = os.environ.get("SLURM_JOB_ID")
    return job and f"{os.environ.get('SLURM_CLUSTER_NAME', '')}-{job}"


def slurm_restarts() -> int:
    return int(os.environ.get("SLURM_RESTART_COUNT", 0))


def heads_several_nodes() -> bool:
    """Whether this is the script of a Slurm job with several nodes, and not one of its steps."""
    return int(os.environ.get("SLURM_JOB_NUM_NODES", 1)) > 1 and "SLURM_STEP_NUM_TASKS" not in os.environ


def slurm_cores(workers_on_this_host: int) -> int:
    """This worker's, which Slurm does not always enforce."""
    on_node = int(os.environ.get("SLURM_CPUS_ON_NODE", 1))
    return int(os.environ.get("SLURM_CPUS_PER_TASK", 0)) or max(1, on_node // workers_on_this_host)
