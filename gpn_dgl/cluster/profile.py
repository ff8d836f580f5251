"""What a job asks of Slurm, from flags or from a profile."""

import math
import re
from dataclasses import Field, dataclass, fields
from pathlib import Path
from typing import Any

from gpn_dgl.config_file import read_config
from gpn_dgl.errors import GpnError
from gpn_dgl.rules import Rule, between, checked_by, option
from gpn_dgl.settings import MAX_WORKERS

_EXAMPLES = Path("distributed/profiles")
_UNIT_MINUTES = {"d": 1440, "h": 60, "m": 1, "s": 1 / 60}
_UNITS = r"(?:(?P<d>{0})d(?:ays?)?)?(?:(?P<h>{0})h(?:ours?|rs?)?)?(?:(?P<m>{0})m(?:in(?:ute)?s?)?)?".format(r"[\d.]+")
# Slurm's minutes:seconds is left out, because people who type 4:00 mostly mean hours.
_TIMES = [
    r"(?P<m>\d+)",
    r"(?P<h>\d+):(?P<m>\d+):(?P<s>\d+)",
    r"(?P<d>\d+)-(?P<h>\d+)(:(?P<m>\d+)(:(?P<s>\d+))?)?",
    _UNITS,
]
# Requeueing, the logs and the workers' places depend on these.
_OWN_OPTIONS = re.compile(
    "(array|chdir|clusters|cpus-per-.*|error|gpus.*|job-name|no-requeue|nodes|ntasks.*|output|signal|time|wait|wrap)(=|$)"
    "|gres=(.*,)?gpu|parsable|test-only"
)
_ABOUT_THE_WHOLE_JOB = ("begin", "comment", "dependency", "export", "hold", "mail-type", "mail-user", "nice", "wckey")


def minutes(text: Any) -> int:
    """
    >>> [minutes(text) for text in ["90", "1h 30min", "1.5 H", "01:30:00", "1-12"]]
    [90, 90, 90, 90, 2160]
    """
    for pattern in _TIMES:
        if match := re.fullmatch(pattern, str(text).replace(" ", "").lower()):
            return math.ceil(sum(float(count or 0) * _UNIT_MINUTES[unit] for unit, count in match.groupdict().items()))
    raise ValueError(text)


def _memory(text: Any) -> str:
    """
    >>> _memory("64 GiB"), _memory("1.5g"), _memory(0)
    ('65536M', '1536M', '0')
    """
    if str(text).strip() == "0":  # to Slurm, all of the node's
        return "0"
    if not (match := re.fullmatch(r"([\d.]+)\s*([MGT])(I?B)?", str(text).strip().upper())):
        raise ValueError(text)
    return f"{math.ceil(float(match[1]) * 1024 ** 'MGT'.index(match[2]))}M"


def is_safe_in_a_header(text: Any) -> bool:
    """Whether quoting keeps it text in an #SBATCH line, where a line break would start a command."""
    return isinstance(text, str) and "\\" not in text and not re.search(r"[\x00-\x1f\x7f]", text)


def _lines(value: Any) -> tuple[str, ...]:
    if isinstance(value, dict):
        raise ValueError(value)
    return tuple(filter(None, map(str.strip, [value] if isinstance(value, str) else value)))


def _sbatch_options(value: Any) -> tuple[str, ...]:
    """
    >>> _sbatch_options({"exclusive": "true", "mail-type": "END"}), _sbatch_options("--exclusive")
    (('exclusive', 'mail-type=END'), ('exclusive',))
    """
    if isinstance(value, dict):
        value = [name if str.lower(given) in ("", "true") else f"{name}={given}" for name, given in value.items()]
    return tuple(line.removeprefix("--") for line in _lines(value))


def _is_sbatch_option(text: str) -> bool:
    return is_safe_in_a_header(text) and bool(re.match(r"[a-z][a-z-]+(=|$)", text)) and not _OWN_OPTIONS.match(text)


_TEXT = Rule("one line of text without a backslash", lambda text: text, is_safe_in_a_header, "NAME")
_TIME = Rule("a time such as 90, 4h, 04:00:00 or 2-00", minutes, lambda value: value > 0, "TIME")
_MEMORY = Rule("a size with its unit, such as 64G", _memory, bool, "SIZE")
_COMMANDS = Rule("a shell command, or a list of them", _lines, lambda _: True, "COMMAND")
_SBATCH = Rule(
    "long sbatch options such as exclusive or mail-type=END, but none for what submit sets: nodes, tasks, cores, GPUs, "
    "time, name, array, logs or signal",
    _sbatch_options,
    lambda lines: all(map(_is_sbatch_option, lines)),
    "OPTION",
)


@dataclass(frozen=True)
class Profile:
    nodes: int = option(1, between(1, MAX_WORKERS), "resources", "nodes for each job")
    gpus: int = option(0, between(0, 64), "resources", "GPUs on each node, each with a worker")
    gpu_type: str = option("", _TEXT, "resources", "such as h100")
    cpus: int = option(2, between(1, 4096), "resources", "cores for each worker")
    mem: str = option("", _MEMORY, "resources", "memory on each node, such as 64G, in place of the cluster's default")
    time: int = option(60, _TIME, "resources", "limit for each attempt: minutes, 4h, 04:00:00 or 2-00")
    partition: str = option("", _TEXT, "resources", "in place of the cluster's default")
    account: str = option("", _TEXT, "resources", "to charge")
    qos: str = option("", _TEXT, "resources", "quality of service")
    constraint: str = option("", _TEXT, "resources", "features that the nodes must have")

    name: str = option("", _TEXT, "job", "in the queue, in place of that of --out")
    requeues: int = option(10, between(0, 1000), "job", "times that a job requeues itself at its time limit")
    grace: int = option(120, between(1, 65535), "job", "seconds before the limit at which it saves and stops")
    max_parallel: int = option(8, between(1), "job", "runs of a sweep at a time")
    setup: tuple[str, ...] = option((), _COMMANDS, "job", "run by the shell first, and must succeed; can be repeated")
    sbatch: tuple[str, ...] = option((), _SBATCH, "job", "any other sbatch option, such as exclusive; can be repeated")

    prepare_partition: str = option("", _TEXT, "with --prepare", "in place of --partition and --qos")
    prepare_cpus: int = option(0, between(0, 4096), "with --prepare", "0 is as many as --cpus")
    prepare_mem: str = option("", _MEMORY, "with --prepare", "in place of --mem")

    @classmethod
    def read(cls, profile: str | None, given: dict[str, Any]) -> "Profile":
        """`given` overrides the YAML file `profile`, but adds to its lists."""
        choices = read_config(_file_of(profile), OPTIONS) if profile else {}
        for name, value in checked_by(OPTIONS, given).items():
            choices[name] = choices.get(name, ()) + value if isinstance(value, tuple) else value
        return cls(**choices)

    @property
    def waits_for_a_job(self) -> bool:
        return any(text.startswith("dependency=") for text in self.sbatch)

    def for_preparation(self) -> "Profile":
        """One node and no GPU, and so none of the options that may ask for one."""
        kept = _ABOUT_THE_WHOLE_JOB if self.prepare_partition else (*_ABOUT_THE_WHOLE_JOB, "reservation")
        return Profile(
            sbatch=tuple(text for text in self.sbatch if text.partition("=")[0] in kept),
            cpus=self.prepare_cpus or self.cpus,
            mem=self.prepare_mem or self.mem,
            partition=self.prepare_partition or self.partition,
            qos="" if self.prepare_partition else self.qos,
            **{name: getattr(self, name) for name in ("time", "account", "name", "requeues", "grace", "setup")},
        )


OPTIONS: dict[str, Field[Any]] = {field.name: field for field in fields(Profile)}


def _file_of(profile: str) -> Path:
    for file in (Path(profile).expanduser(), _EXAMPLES / f"{profile}.yaml"):
        if file.exists() and not file.is_dir():
            return file
    raise GpnError(f"the profile {profile} is not a file, and there is no {_EXAMPLES}/{profile}.yaml here")
