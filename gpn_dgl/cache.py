"""Where downloads, shards, PPR rows and compiled kernels are kept."""

import os
import stat
import tempfile
from pathlib import Path

from gpn_dgl.errors import GpnError


def usual_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpn-dgl"


def is_writable(folder: Path) -> bool:
    """Or can be created."""
    return os.access(next(filter(os.path.exists, [folder, *folder.parents])), os.W_OK)


def cache_folder(kind: str, shared: bool = True) -> Path:
    """All the workers of a job must see one that is `shared`."""
    root = Path(os.environ.get("GPN_DGL_CACHE") or usual_cache()).resolve()
    try:
        if not os.environ.get("GPN_DGL_CACHE") and not is_writable(root):
            if shared and _spans_hosts():
                raise PermissionError(0, "it is read-only, and a job on several hosts needs one that they share")
            root = Path(tempfile.gettempdir()).resolve() / f"gpn-dgl-cache-{os.getuid()}"
            _make_private(root)
        root.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds copies of the user's data
        (root / kind).mkdir(exist_ok=True)
    except OSError as error:
        raise GpnError(f"cannot use {root} as the cache ({error.strerror}); set GPN_DGL_CACHE") from error
    return root / kind


def _make_private(folder: Path) -> None:
    """Anyone could have made a folder of this name first, and compiled kernels are loaded from it."""
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(0, "it is not a folder of yours alone")


def _spans_hosts() -> bool:
    counts = os.environ.get("SLURM_JOB_NUM_NODES", "1"), os.environ.get("GROUP_WORLD_SIZE", "1")  # Slurm's, torchrun's
    return counts != ("1", "1")
