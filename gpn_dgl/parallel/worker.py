"""The program of a worker that `launch` starts."""

import logging
import os
import pickle
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path

import torch.distributed as dist

from gpn_dgl.errors import explain
from gpn_dgl.parallel.group import joined_group


def _end_with_launcher() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _report(folder: Path, error: BaseException) -> None:
    rank = os.environ["RANK"]
    if explain(error) is None:
        error = RuntimeError(f"worker {rank} failed:\n{''.join(traceback.format_exception(error))}")
    (folder / f"error-{rank}").write_bytes(pickle.dumps(error))
    with suppress(FileExistsError):  # only the first failure gets the name
        (folder / "error").hardlink_to(folder / f"error-{rank}")


def main(folder: Path) -> None:
    threading.Thread(target=_end_with_launcher, daemon=True).start()
    job, device_type, log_level = pickle.loads((folder / "job").read_bytes())
    store = dist.FileStore(str(folder / "rendezvous"), int(os.environ["WORLD_SIZE"]))
    with joined_group(device_type, store) as group:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("gpn_dgl").setLevel(log_level)
        try:
            result = job(group)
            if group.is_leader:
                (folder / "result").write_bytes(pickle.dumps(result))
            group.total(0)  # nobody leaves while another is still receiving
        except Exception as error:
            _report(folder, error)
            os._exit(1)  # leaving the group in good order would wait for the others
    os._exit(0)  # tearing down torch takes longer than a small job


if __name__ == "__main__":
    main(Path(sys.argv[1]))
