"""Turns a command into jobs, after checking all that can be checked before they wait in the queue."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from gpn_dgl.arrays import fingerprint
from gpn_dgl.cluster.profile import Profile
from gpn_dgl.cluster.script import Batch
from gpn_dgl.cluster.submission import Submission, Task
from gpn_dgl.cluster.sweep import run_name
from gpn_dgl.cluster.sweep_table import holds_a_sweep
from gpn_dgl.data.tables.source import Tables, as_tables
from gpn_dgl.errors import GpnError
from gpn_dgl.evaluation.folder import StudyFolder
from gpn_dgl.files import files_under, require_vacant
from gpn_dgl.settings import PLACEMENT, as_flags
from gpn_dgl.training.run_folder import RunFolder


@dataclass(frozen=True)
class Command:
    """What the user typed. 0 `workers` is one for each GPU, or else for each node."""

    arguments: list[str]
    data: str
    out: Path
    profile: Profile
    tables: Tables | None = None  # if flags describe them
    workers: int = 0
    device: str = "auto"

    def placed(self) -> tuple[Profile, int, str]:
        """The resources that the workers will use, their number, and their device."""
        gpus = 0 if self.device == "cpu" else self.profile.gpus
        if self.device == "cuda" and not gpus:
            raise GpnError("the device is cuda, but the job asks for no GPU; give --gpus, or --device cpu")
        workers = self.workers or self.profile.nodes * max(1, gpus)
        nodes = min(self.profile.nodes, workers)
        if workers % nodes:
            raise GpnError(f"{workers} workers cannot be divided evenly among {nodes} nodes")
        used = replace(self.profile, nodes=nodes, gpus=min(gpus, workers // nodes))
        # With GPUs that fail to show, a job should end, and not fall back to its few cores.
        return used, workers, "cuda" if gpus else self.device

    @property
    def data_arguments(self) -> list[str]:
        return [self.data, *(self.tables.flags() if self.tables else [])]

    @cached_property
    def _data_stamp(self) -> object:
        """The data is too large to read here, so its files' sizes and times must do."""
        if self.profile.waits_for_a_job:  # which may change it
            return uuid.uuid4()
        paths = tables.files() if (tables := self.tables or as_tables(self.data)) else [Path(self.data).expanduser()]
        files = [(str(file.resolve()), file.stat()) for file in files_under(paths)]
        return [(name, status.st_size, status.st_mtime_ns) for name, status in files] or self.data

    def identity(self, *inputs: object) -> str:
        """Stands for the data and the `inputs`."""
        return fingerprint(self._data_stamp, *self.data_arguments[1:], *inputs)

    def submission(self, kind: str, tasks: list[Task]) -> Submission:
        return Submission(self.out, kind, self.profile.name.strip() or self.out.name.strip(), tasks)


@dataclass(frozen=True)
class Order:
    """`batches` are submitted in turn, and leave out the tasks that are done. `outdated` results are removed first."""

    submission: Submission
    batches: list[Batch]
    outdated: Sequence[Path] = ()


@dataclass(frozen=True)
class Run:
    choices: dict[str, Any]  # all of them, so that a config file can change while the job waits
    varied: dict[str, Any]


def training(command: Command, runs: list[Run], flags: list[str], overwrite: bool, prepare: bool) -> Order:
    """One run, or a sweep with a folder for each. `flags` are the others that train is to get."""
    out, is_sweep = command.out, bool(runs[0].varied)
    if is_sweep and not (holds_a_sweep(out) or ((earlier := Submission.find(out)) and earlier.kind == "sweep")):
        require_vacant(out)
    submission = command.submission("sweep" if is_sweep else "single", [])
    profile, workers, device = command.placed()
    shards_identity = command.identity(workers)
    shards = submission.folder / f"shards-{workers}-{shards_identity[:8]}"
    for run in runs:
        name = run_name(run.varied) or "train"
        folder = RunFolder(out / name if is_sweep else out)
        folder.require_usable()
        if not overwrite:
            folder.require_same_choices(run.choices)
        settings = as_flags(run.choices | {"workers": workers, "device": device})
        arguments = [
            "train",
            *([str(shards)] if prepare else command.data_arguments),
            f"--out={folder.path}",
            *settings,
            *flags,
        ]
        identity = command.identity(sorted(item for item in run.choices.items() if item[0] not in PLACEMENT))
        task = Task(name, arguments + ["--overwrite"] * overwrite, run.varied, identity, profile.requeues)
        if not overwrite:
            submission.adopt_if_done(task)
        submission.tasks.append(task)
    if not (due := [task for task in submission.tasks if not task.job]):
        return Order(submission, [])

    batch = Batch(due, profile, workers, after="afterok", resumes=True)
    if not prepare:
        return Order(submission, [batch])
    arguments = ["prepare", *command.data_arguments, f"--out={shards}", f"--shards={workers}"]
    first = Task("prepare", arguments, {}, shards_identity, profile.requeues)
    submission.tasks.insert(0, first)
    if shards.exists() and submission.adopt_if_done(first):
        return Order(submission, [batch])
    return Order(submission, [_preparing(first, profile), batch])


def scaling(command: Command, counts: Sequence[int], threads: int, inputs: object) -> Order:
    """A job for each number of workers, one after the other, so that they do not disturb each other's times.

    `inputs` are the benchmark's other options: results for the same ones, on the same hardware, are kept.
    """
    profile = replace(command, workers=0).placed()[0]
    threads = threads or (profile.cpus if profile.gpus else 1)
    identity = command.identity(
        inputs, threads, bool(profile.gpus), profile.gpu_type, profile.partition, profile.constraint
    )
    earlier = Submission.find(command.out)
    earlier = earlier if earlier and earlier.kind == "scaling" and (command.out / "results.json").exists() else None
    if not earlier:
        require_vacant(command.out)
    elif earlier.tasks[0].identity != identity:
        raise GpnError(f"{command.out} holds results for other data, options or hardware; choose another place")
    submission, batches = command.submission("scaling", []), []
    on_a_node = max(profile.gpus, -(-max(counts) // profile.nodes))
    for count in counts:
        fewest = -(-count // on_a_node)
        nodes = next((nodes for nodes in range(fewest, profile.nodes + 1) if count % nodes == 0), fewest)
        own, _, device = replace(command, profile=replace(profile, nodes=nodes, cpus=threads), workers=count).placed()
        part = submission.folder / f"workers-{count}"
        flags = as_flags({"out": part, "workers": counts, "only": count, "threads": threads, "device": device})
        submission.tasks.append(task := Task(part.name, [*command.arguments, *flags], {"workers": count}, identity))
        if not (earlier and part.exists() and submission.adopt_if_done(task)):
            batches.append(Batch([task], own, count, after="afterany", starts_own_workers=True))
    if earlier:
        others = [task for task in earlier.tasks if task.varied["workers"] not in counts]
        submission.tasks.extend(filter(earlier.has_finished, others))
    kept = {task.name for task in submission.tasks if task.job}
    return Order(submission, batches, [part for part in submission.folder.glob("workers-*/") if part.name not in kept])


def evaluation(command: Command, split_seeds: range, flags: list[str]) -> Order:
    """An array with a task of one worker for each split. They fill one folder, and skip what it holds."""
    StudyFolder(command.out).require_usable()
    if command.workers > 1:
        raise GpnError("each split of evaluate is a task with one worker; --max-parallel says how many run at once")
    profile, _, device = replace(command, workers=1).placed()
    tasks = []
    for split in split_seeds:
        own = as_flags({"out": command.out, "first_split": split, "splits": 1, "workers": 1, "device": device})
        arguments = ["evaluate", *command.data_arguments, *flags, *own]
        tasks.append(Task(f"split-{split}", arguments, {"split": split}, requeues=profile.requeues))
    return Order(command.submission("evaluation", tasks), [Batch(tasks, profile, resumes=True)])


def prediction(command: Command) -> Order:
    profile, workers, device = command.placed()
    task = Task("predict", [*command.arguments, *as_flags({"workers": workers, "device": device})])
    return Order(command.submission("single", [task]), [Batch([task], profile, workers)])


def preparation(command: Command) -> Order:
    task = Task("prepare", command.arguments, requeues=command.profile.requeues)
    return Order(command.submission("single", [task]), [_preparing(task, command.profile)])


def benchmark(command: Command) -> Order:
    """Any but scaling, on one worker."""
    require_vacant(command.out)
    profile, _, device = replace(command, workers=1).placed()
    task = Task("bench", [*command.arguments, *as_flags({"device": device} if profile.gpus else {})])
    return Order(command.submission("single", [task]), [Batch([task], profile)])


def _preparing(task: Task, profile: Profile) -> Batch:
    return Batch([task], profile.for_preparation(), resumes=True)
