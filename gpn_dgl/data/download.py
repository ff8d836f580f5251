"""Fetches a data set once: under a lock, whole or not at all, and without a prompt."""

import logging
import os
import shutil
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen
from zipfile import ZipFile

from filelock import FileLock
from tqdm import tqdm

from gpn_dgl.cache import cache_folder, usual_cache
from gpn_dgl.errors import GpnError, reading
from gpn_dgl.files import atomic, remove_partials

log = logging.getLogger(__name__)

_TIMEOUT_S = 60


def downloaded(name: str, url: str) -> Path:
    """The cache folder that holds the `.npz` file at `url`, or the contents of the `.zip` file there."""
    folder = cache_folder("datasets") / name
    if not folder.exists() and (at_home := usual_cache() / "datasets" / name).is_dir():
        return at_home  # fetched earlier, perhaps on a login node, for which the home folder is not read-only
    if mirror := os.environ.get("GPN_DGL_MIRROR"):
        url = f"{mirror.rstrip('/')}/{Path(url).name}"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            remove_partials(folder.parent, name)
            with atomic(folder) as partial:
                partial.mkdir()
                _fetch(url, partial / Path(url).name)
                _unpack(url, partial / Path(url).name)
    return folder


def _fetch(url: str, file: Path) -> None:
    log.info("Downloading %s", url)
    try:
        with urlopen(url, timeout=_TIMEOUT_S) as response, file.open("wb") as output:
            size = int(response.headers.get("Content-Length", 0))
            with tqdm.wrapattr(response, "read", total=size or None, desc=file.name, disable=None) as source:
                shutil.copyfileobj(source, output, 1 << 20)
    except (OSError, HTTPException, ValueError) as error:
        raise GpnError(f"cannot download {url}: {error}. Give a local file instead, or set GPN_DGL_MIRROR") from error
    if file.stat().st_size < size:
        raise GpnError(f"the download of {url} was truncated at {file.stat().st_size:,} of {size:,} bytes; try again")


def _unpack(url: str, file: Path) -> None:
    """Both kinds of file are zip archives, whose checksums show whether they arrived whole."""
    with reading(url), ZipFile(file) as archive:
        if damaged := archive.testzip():
            raise GpnError(f"the download of {url} is damaged in {damaged}; try again")
    if file.suffix == ".zip":
        shutil.unpack_archive(file, file.parent)
        file.unlink()
