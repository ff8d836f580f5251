"""The record of what was submitted for an output `OUT`. It is kept in `OUT.slurm`, with the scripts and the logs."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from gpn_dgl.errors import GpnError, reading
from gpn_dgl.files import Format, write_text

SUBMISSION = Format("gpn-dgl-submission", 1)
ENDING = Format("gpn-dgl-ending", 1)
_SUFFIX = ".slurm"


@dataclass
class Task:
    """One command. `job` is Slurm's id, with the index if it is part of an array."""

    name: str
    arguments: list[str]
    varied: dict[str, Any] = field(default_factory=dict)  # what sets it apart in a sweep or a scaling benchmark
    requeues: int = 0  # at most
    job: str = ""


@dataclass(frozen=True)
class Ending:
    """How a job's last attempt ended. Slurm itself forgets within minutes, unless it has accounting."""

    state: Literal["finished", "failed", "cancelled", "out of time", "requeued"]
    requeues: int = 0  # used at the time limit


@dataclass(frozen=True)
class Submission:
    out: Path
    kind: Literal["single", "sweep", "scaling"]
    job_name: str
    tasks: list[Task]

    @property
    def folder(self) -> Path:
        return folder_for(self.out)

    def log(self, job: str) -> Path:
        return self.folder / f"{job}.log"

    def ending_file(self, job: str) -> Path:
        return self.folder / f"{job}.json"

    def ending(self, job: str) -> Ending | None:
        file = self.ending_file(job)
        with reading(file):
            return Ending(**ENDING.read(file)) if file.exists() else None

    def end(self, job: str, ending: Ending) -> None:
        write_text(self.ending_file(job), ENDING.dumps(asdict(ending)))

    def has_finished(self, task: Task) -> bool:
        return bool((ending := self.ending(task.job)) and ending.state == "finished")

    def write(self) -> None:
        content = {"kind": self.kind, "job_name": self.job_name, "tasks": [asdict(task) for task in self.tasks]}
        write_text(_record(self.out), SUBMISSION.dumps(content))

    @classmethod
    def find(cls, out: Path) -> "Submission | None":
        if not _record(out).exists():
            return None
        content = SUBMISSION.read(_record(out))
        with reading(_record(out)):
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
    return resolved


def folder_for(out: Path) -> Path:
    return out.with_name(out.name + _SUFFIX)


def lock_for(out: Path) -> FileLock:
    """Held while jobs are submitted, and while their results are gathered."""
    return FileLock(folder_for(out) / ".lock")


def _record(out: Path) -> Path:
    return folder_for(out) / "submission.json"
