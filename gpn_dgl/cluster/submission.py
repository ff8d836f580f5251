"""The record of what was submitted for an output `OUT`. It is kept in `OUT.slurm`, with the scripts and the logs."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from gpn_dgl.arrays import fingerprint
from gpn_dgl.cluster.profile import is_safe_in_a_header
from gpn_dgl.errors import GpnError, advising, reading
from gpn_dgl.files import Format, write_text
from gpn_dgl.training.run_folder import RunFolder

SUBMISSION = Format("gpn-dgl-submission", 1)
ENDING = Format("gpn-dgl-ending", 1)
_SUFFIX = ".slurm"


@dataclass
class Task:
    """One command. `job` is Slurm's id, with the index if it is part of an array."""

    name: str
    arguments: list[str]
    varied: dict[str, Any] = field(default_factory=dict)  # what sets it apart in a sweep or a scaling benchmark
    identity: str = ""  # of all that decides its result
    requeues: int = 0  # at most
    job: str = ""


@dataclass(frozen=True)
class Ending:
    """How a job's last attempt ended. Slurm itself forgets within minutes, unless it has accounting."""

    state: str  # finished, failed, cancelled, out of time or requeued; a finished run may since be replaced or removed
    requeues: int = 0  # used at the time limit


@dataclass(frozen=True)
class Submission:
    out: Path
    kind: str  # single, sweep, scaling or evaluation
    job_name: str
    tasks: list[Task]

    @property
    def folder(self) -> Path:
        return folder_for(self.out)

    def log(self, task: Task) -> Path:
        return self.folder / f"{task.job}.log"

    def run(self, task: Task) -> RunFolder | None:
        return RunFolder(self.out / task.name if task.varied else self.out) if task.arguments[0] == "train" else None

    def ending_file(self, task: Task) -> Path:
        return self.folder / f"{task.job}.json"

    def _success_file(self, task: Task) -> Path:
        """A copy of the ending of the last job that finished a task of this name."""
        return self.folder / f"{task.name}.done.json"

    def _result_digest(self, task: Task) -> str:
        run = self.run(task)
        return fingerprint(run.metrics.read_bytes()) if run and run.is_finished else ""

    def ending(self, task: Task) -> Ending | None:
        if not self.ending_file(task).exists():
            return None
        saved = ENDING.read(self.ending_file(task))
        if saved["state"] == "finished" and (digest := self._result_digest(task)) != saved["result"]:
            return Ending("replaced" if digest else "removed", saved["requeues"])
        return Ending(saved["state"], saved["requeues"])

    def end(self, task: Task, ending: Ending) -> None:
        work = {"job": task.job, "identity": task.identity, "result": self._result_digest(task)}
        write_text(self.ending_file(task), text := ENDING.dumps(asdict(ending) | work))
        if ending.state == "finished":
            write_text(self._success_file(task), text)

    def has_finished(self, task: Task) -> bool:
        return bool((ending := self.ending(task)) and ending.state == "finished")

    def adopt_if_done(self, task: Task) -> bool:
        """Gives `task` the job that has already done the same work, if its result is still there."""
        last = ENDING.read(self._success_file(task)) if self._success_file(task).exists() else {}
        if is_done := last.get("identity") == task.identity and self.has_finished(replace(task, job=last["job"])):
            task.job = last["job"]
        return is_done

    def write(self) -> None:
        content = {"kind": self.kind, "job_name": self.job_name, "tasks": [asdict(task) for task in self.tasks]}
        write_text(_record(self.out), SUBMISSION.dumps(content))

    @classmethod
    def find(cls, out: Path) -> "Submission | None":
        if not _record(out).exists():
            return None
        with advising(f"Delete it, once no job for {out} is in the queue"), reading(_record(out)):
            content = SUBMISSION.read(_record(out))
            return cls(out, content["kind"], content["job_name"], [Task(**task) for task in content["tasks"]])

    @classmethod
    def read(cls, path: Path) -> "Submission":
        """`path` is the output, or its folder of records."""
        out = absolute(path)
        if found := cls.find(out) or (out.suffix == _SUFFIX and cls.find(out.with_suffix(""))):
            return found
        raise GpnError(f"nothing was submitted with --out {path}: there is no {_record(out)}")


def absolute(out: Path) -> Path:
    if not (resolved := out.expanduser().resolve()).name:
        raise GpnError(f"{out} cannot be a job's output")
    if not is_safe_in_a_header(str(resolved)):
        raise GpnError(f"Slurm cannot log beside {str(resolved)!r}, which has a backslash or a control character")
    return resolved


def folder_for(out: Path) -> Path:
    return out.with_name(out.name + _SUFFIX)


def lock_for(out: Path) -> FileLock:
    """Held while jobs are submitted, and while their results are gathered."""
    return FileLock(folder_for(out) / ".lock")


def _record(out: Path) -> Path:
    return folder_for(out) / "submission.json"
