"""The runs of a sweep: every combination of the varied settings."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

from gpn_dgl.errors import GpnError
from gpn_dgl.settings import PLACEMENT, SEEDS, as_typed, checked

MOST_RUNS = 1000  # in Slurm's arrays, by default


def combinations(vary: Sequence[str], seeds: str | None) -> list[dict[str, Any]]:
    """Seeds change fastest. With nothing to vary there is one combination, which is empty.

    >>> combinations(["hidden=64;8,8"], "0-1")[1:3]
    [{'hidden': (64,), 'seed': 1}, {'hidden': (8, 8), 'seed': 0}]
    """
    if seeds is not None and seeds.strip().isdigit():
        raise GpnError(f"--seeds {seeds} could be a seed or a count; give a range such as 0-2, a list, or --seed")
    axes: dict[str, list[Any]] = {}
    for text in [*vary, *([] if seeds is None else [f"seed={seeds}"])]:
        name, values = _axis(text)
        if name in axes:
            raise GpnError(f"{name} is varied twice")
        axes[name] = values
    axes = dict(sorted(axes.items(), key=lambda axis: axis[0] in SEEDS))
    _require_few(math.prod(map(len, axes.values())))
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def run_name(varied: dict[str, Any]) -> str:
    """
    >>> run_name({"seed": 0, "learning_rate": 0.01})
    'learning-rate-0.01_seed-0'
    """
    return "_".join(f"{name.replace('_', '-')}-{as_typed(varied[name])}" for name in sorted(varied))


def _axis(text: str) -> tuple[str, list[Any]]:
    spelling, _, listed = text.partition("=")
    words = [word for part in re.split(";" if ";" in listed else r"[,\s]", listed) for word in _expanded(part.strip())]
    if not words:
        raise GpnError(f"cannot vary {text!r}: give a setting and its values, such as dropout=0.25,0.5")
    choices = [checked({spelling: word}).popitem() for word in words]
    if (name := choices[0][0]) in PLACEMENT:
        raise GpnError(f"the runs of a sweep share their resources, so {name} cannot vary; see `bench scaling`")
    return name, list(dict.fromkeys(value for _, value in choices))


def _expanded(word: str) -> list[str]:
    if not (match := re.fullmatch(r"(\d{1,12})(?:-|\.\.)(\d{1,12})", word)):
        return [word] if word else []
    numbers = range(int(match[1]), int(match[2]) + 1)
    if not numbers:
        raise GpnError(f"the range {word} is empty; put the smaller number first")
    _require_few(len(numbers))
    return list(map(str, numbers))


def _require_few(runs: int) -> None:
    if runs > MOST_RUNS:
        raise GpnError(f"a sweep can have {MOST_RUNS:,} runs, and this one has {runs:,} or more")
