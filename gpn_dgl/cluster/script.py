"""The batch script of one job or one array. submitit writes and submits it."""

import io
import os
import re
import shlex
import sys
import tempfile
from contextlib import redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from gpn_dgl.cluster import slurm
from gpn_dgl.cluster.profile import Profile
from gpn_dgl.cluster.submission import Submission, Task
from gpn_dgl.errors import GpnError

_PYTHON = shlex.join([sys.executable, "-P", "-m"])
_OVERRIDES = {
    **{name: name.upper() for name in ("account", "constraint", "gres", "job_name", "output", "partition", "qos")},
    "mem": "MEM_PER_NODE",
    "requeue": "NO_REQUEUE",
    "signal_delay_s": "SIGNAL",
    "time": "TIMELIMIT",
}


@dataclass(frozen=True)
class Batch:
    """`tasks` need the same resources, and form an array if there are several."""

    tasks: list[Task]
    profile: Profile
    workers: int = 1
    after: str = ""  # how it depends on the batch before it: afterok, afterany, or not at all
    resumes: bool = False
    starts_own_workers: bool = False


class _Executor(submitit.SlurmExecutor):
    """Runs a command and not a pickled function, so that the script is the whole job and can be read."""

    @classmethod
    def affinity(cls) -> int:
        return 1  # a dry run needs no Slurm

    def script(self, command: str) -> str:
        return self._make_submission_file_text(command, "")

    def submit_script(self, command: str) -> str:
        return self._submit_command(command).job_id

    def _make_submission_command(self, submission_file_path: Path) -> list[str]:
        """Without the variables that would override the script, and those of a job that this process is part of."""
        chosen = self.parameters | self.parameters["additional_parameters"]
        unset = [f"SBATCH_{suffix}" for name, suffix in _OVERRIDES.items() if chosen.get(name) is not None]
        if "SLURM_JOB_ID" in os.environ:
            unset += [name for name in os.environ if re.match("SLURMD?_(?!CONF|JWT)", name)]
        return ["env", *(f"-u{name}" for name in unset), "sbatch", str(submission_file_path)]


@dataclass(frozen=True)
class Script:
    submission: Submission
    batch: Batch
    earlier_job: str

    def text(self) -> str:
        return self._executor(self.submission.folder).script(self._command)

    def submit(self) -> list[str]:
        """The job id of each task."""
        # submitit would take a % in our folder's name for a pattern, and it prints the error that it raises.
        with tempfile.TemporaryDirectory() as folder, redirect_stderr(io.StringIO()):
            try:
                job = self._executor(Path(folder)).submit_script(self._command)
            except (FailedJobError, FailedSubmissionError) as error:
                raise GpnError(f"Slurm refused the job: {slurm.complaint(str(error), 'sbatch')}") from error
        return [f"{job}_{index}" for index in range(len(self.batch.tasks))] if self._is_array else [job]

    @property
    def _is_array(self) -> bool:
        return len(self.batch.tasks) > 1

    @property
    def _command(self) -> str:
        supervisor = f"exec {_PYTHON} gpn_dgl.cluster.supervisor {shlex.quote(str(self.submission.out))}"
        srun = f"srun --kill-on-bad-exit --cpus-per-task={self.batch.profile.cpus} "
        return f'{supervisor} \\\n  {"" if self.batch.starts_own_workers else srun}{_PYTHON} gpn_dgl "$@"'

    def _executor(self, folder: Path) -> _Executor:
        profile = self.batch.profile
        choices = [f"set -- {shlex.join(task.arguments)}" for task in self.batch.tasks]
        if self._is_array:
            cases = (f"  {index}) {choice} ;;" for index, choice in enumerate(choices))
            choices = ["case $SLURM_ARRAY_TASK_ID in", *cases, "esac"]
        executor = _Executor(folder)
        executor.parameters = {
            "job_name": self.submission.job_name,
            "nodes": profile.nodes,
            "ntasks_per_node": self.batch.workers // profile.nodes,
            "cpus_per_task": profile.cpus,
            "time": profile.time,
            # Work that cannot resume may as well use its last seconds.
            "signal_delay_s": min(profile.grace, 30 * profile.time) if self.batch.resumes else 0,
            **{name: getattr(profile, name) or None for name in ("mem", "partition", "account", "qos", "constraint")},
            "wckey": None,
            "use_srun": False,
            "stderr_to_stdout": True,
            "additional_parameters": self._other_options(),
            "setup": [
                *(f"eval {shlex.quote(line)} || exit" for line in profile.setup),
                f"export OMP_NUM_THREADS={profile.cpus} MKL_NUM_THREADS={profile.cpus}",
                *choices,
            ],
        }
        return executor

    def _other_options(self) -> dict[str, Any]:
        profile, count = self.batch.profile, len(self.batch.tasks)
        folder = str(self.submission.folder).replace("%", "%%")
        options: dict[str, Any] = {"requeue": True, "output": f"{folder}/{'%A_%a' if self._is_array else '%j'}.log"}
        if self._is_array:
            options["array"] = f"0-{count - 1}%{profile.max_parallel}"
        options |= {name: value or True for name, _, value in (text.partition("=") for text in profile.sbatch)}
        if profile.gpus:
            gpus = ":".join(filter(None, ["gpu", profile.gpu_type, str(profile.gpus)]))
            options["gres"] = f"{gpus},{options['gres']}" if "gres" in options else gpus
        if self.batch.after and self.earlier_job:
            options["dependency"] = f"{self.batch.after}:{self.earlier_job}"  # the first job has the user's
        return options | ({"kill-on-invalid-dep": "yes"} if "dependency" in options else {})
