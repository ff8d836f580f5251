"""How much of this host's memory is free for this process."""

from collections.abc import Iterator
from pathlib import Path

import psutil

from gpn_dgl.errors import GpnError

GIB = 2**30
LARGER_HOST = "run `gpn-dgl prepare` on a host with more memory, and give its folder as DATA"

_MEMBERSHIPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def free_host_memory() -> int:
    """Bytes, within the limits that Slurm or a container sets. Cached files count as free."""
    return max(0, min([psutil.virtual_memory().available, *_cgroup_rooms()]))


def require_host_memory(needed: float, work: str, advice: str) -> None:
    if needed > (free := free_host_memory()):
        raise GpnError(f"{work} needs about {in_words(needed)} of memory, and {in_words(free)} is free; {advice}")


def in_words(size: float) -> str:
    """
    >>> in_words(3 * 2**29), in_words(3 * 2**19)
    ('1.5 GiB', '1.5 MiB')
    """
    return f"{size / GIB:,.1f} GiB" if size >= GIB else f"{size / 2**20:,.1f} MiB"


def _cgroup_rooms() -> Iterator[int]:
    for membership in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else []:
        _, controllers, path = membership.split(":", 2)
        limit_name, used_name = ("memory.limit_in_bytes", "total_rss") if controllers else ("memory.max", "anon")
        own = Path(path.lstrip("/"))
        for folder in (_CGROUPS / controllers / level for level in (own, *own.parents)):
            if (folder / limit_name).exists() and (limit := (folder / limit_name).read_text().strip()) != "max":
                usage = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                yield int(limit) - int(usage[used_name])
