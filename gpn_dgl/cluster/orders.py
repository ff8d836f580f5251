"""Turns a command into jobs, after checking all that can be checked before they wait in the queue."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from gpn_dgl.cluster.profile import Profile, is_safe_in_a_header
from gpn_dgl.cluster.script import Batch
from gpn_dgl.cluster.submission import Submission, Task, folder_for
from gpn_dgl.cluster.sweep import run_name
from gpn_dgl.errors import GpnError
from gpn_dgl.files import require_vacant
from gpn_dgl.settings import as_flags
from gpn_dgl.training.run_folder import RunFolder


@dataclass(frozen=True)
class Order:
    """`batches` are submitted in turn. `outdated` files of an earlier submission are removed first."""

    submission: Submission
    batches: list[Batch]
    outdated: Sequence[Path] = ()


@dataclass(frozen=True)
class Run:
    choices: dict[str, Any]  # all of them, so that a config file can change while the job waits
    varied: dict[str, Any]


def training(
    data: str, out: Path, runs: list[Run], flags: list[str], profile: Profile, workers: int, prepare: bool
) -> Order:
    """One run in `out`, or a sweep with a folder for each run in it. `flags` are those of train that are no setting."""
    is_sweep, overwrite, earlier = bool(runs[0].varied), "--overwrite" in flags, Submission.find(out)
    if is_sweep and not (earlier and earlier.kind == "sweep"):
        require_vacant(out)
    profile, placement = _placed(profile, workers, runs[0].choices.get("device"))
    shards, tasks, resumes = folder_for(out) / f"shards-{placement['workers']}", [], False
    for run in runs:
        name = run_name(run.varied) or "train"
        folder = RunFolder(out / name if is_sweep else out)
        folder.require_usable()
        resumes |= folder.has_saved
        if not overwrite:
            folder.require_same_choices(run.choices)
        options = [f"--out={folder.path}", *as_flags(run.choices | placement), *flags]
        tasks.append(Task(name, ["train", str(shards) if prepare else data, *options], run.varied, profile.requeues))
    batches = [Batch(tasks, profile, placement["workers"], after="afterok", resumes=True)]
    if prepare:
        arguments = ["prepare", data, f"--out={shards}", f"--shards={placement['workers']}"]
        batches.insert(
            0, Batch([Task("prepare", arguments, {}, profile.requeues)], profile.for_preparation(), resumes=True)
        )
    outdated = list(folder_for(out).glob("shards-*")) if prepare and (overwrite or not resumes) else []
    return Order(_submission(out, "sweep" if is_sweep else "single", profile, batches), batches, outdated)


def scaling(
    arguments: list[str], out: Path, counts: Sequence[int], threads: int, profile: Profile, device: str | None
) -> Order:
    """A job for each number of workers, one after the other, so that they do not disturb each other's times."""
    profile = _for_device(profile, device)
    counts = sorted(counts or [2**power for power in range((profile.nodes * max(1, profile.gpus)).bit_length())])
    threads = threads or (profile.cpus if profile.gpus else 1)
    on_a_node = max(profile.gpus, -(-counts[-1] // profile.nodes))
    batches = []
    for count in counts:
        fewest = -(-count // on_a_node)
        nodes = next((nodes for nodes in range(fewest, profile.nodes + 1) if count % nodes == 0), fewest)
        own, placement = _placed(replace(profile, nodes=nodes, cpus=threads), count, device)
        name, flags = f"workers-{count}", {**placement, "workers": tuple(counts), "only": count, "threads": threads}
        task = Task(name, [*arguments, f"--out={folder_for(out) / name}", *as_flags(flags)], {"workers": count})
        batches.append(Batch([task], own, count, after="afterany", starts_own_workers=True))
    submission, earlier = _submission(out, "scaling", profile, batches), Submission.find(out)
    if out.exists() and earlier and _commands(earlier) == _commands(submission):  # only the missing counts are due
        for task, before in zip(submission.tasks, earlier.tasks, strict=True):
            task.job = before.job if (submission.folder / task.name).exists() else ""
        return Order(submission, [batch for batch in batches if not batch.tasks[0].job])
    require_vacant(out)
    return Order(submission, batches, list(submission.folder.glob("workers-*")))


def prediction(arguments: list[str], out: Path, profile: Profile, workers: int, device: str | None) -> Order:
    profile, placement = _placed(profile, workers, device)
    return _single(out, Batch([Task("predict", [*arguments, *as_flags(placement)])], profile, placement["workers"]))


def preparation(arguments: list[str], out: Path, profile: Profile) -> Order:
    task = Task("prepare", arguments, {}, profile.requeues)
    return _single(out, Batch([task], profile.for_preparation(), resumes=True))


def benchmark(arguments: list[str], out: Path, profile: Profile, device: str | None) -> Order:
    """Any but scaling, on one worker."""
    require_vacant(out)
    profile, placement = _placed(profile, 1, device)
    flags = as_flags({"device": placement["device"]}) if profile.gpus else []
    return _single(out, Batch([Task("bench", [*arguments, *flags])], profile))


def _single(out: Path, batch: Batch) -> Order:
    return Order(_submission(out, "single", batch.profile, [batch]), [batch])


def _submission(
    out: Path, kind: Literal["single", "sweep", "scaling"], profile: Profile, batches: list[Batch]
) -> Submission:
    if not is_safe_in_a_header(str(out)):
        raise GpnError(f"Slurm cannot log beside {str(out)!r}, which has a backslash or a control character")
    return Submission(
        out, kind, profile.name.strip() or out.name.strip(), [task for batch in batches for task in batch.tasks]
    )


def _commands(submission: Submission) -> list[list[str]]:
    return [task.arguments for task in submission.tasks]


def _for_device(profile: Profile, device: str | None) -> Profile:
    return replace(profile, gpus=0) if device == "cpu" else profile


def _placed(profile: Profile, workers: int, device: str | None) -> tuple[Profile, dict[str, Any]]:
    """The resources that the workers will use, and the settings that put them there. 0 workers is one for each GPU."""
    profile = _for_device(profile, device)
    if device == "cuda" and not profile.gpus and not any(text.startswith(("gpus", "gres")) for text in profile.sbatch):
        raise GpnError("the device is cuda, but the job asks for no GPU; give --gpus")
    workers = workers or profile.nodes * max(1, profile.gpus)
    nodes = min(profile.nodes, workers)
    if workers % nodes:
        raise GpnError(f"{workers} workers cannot be divided evenly among {nodes} nodes")
    # With GPUs that fail to show, a job should end, and not fall back to its few cores.
    placement = {"workers": workers, "device": "cuda" if profile.gpus else device or "auto"}
    return replace(profile, nodes=nodes, gpus=min(profile.gpus, workers // nodes)), placement
