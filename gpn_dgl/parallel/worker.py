"""The program of a worker that `launch` starts."""

import logging
import os
import pickle
import shutil
import sys
import threading
import traceback
from functools import partial
from pathlib import Path

from gpn_dgl.errors import explain
from gpn_dgl.files import atomic
from gpn_dgl.own_process import spare_full_collections
from gpn_dgl.parallel.joining import joined_group
from gpn_dgl.parallel.ranks import Rank, launched_rank
from gpn_dgl.parallel.rendezvous import Rendezvous
from gpn_dgl.signals import Stopped, deferred_stop, exit_code_of, stoppable


def _end_with_launcher(folder: Path) -> None:
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(folder, ignore_errors=True)  # a killed launcher cannot
    os._exit(1)


def _work(folder: Path, rendezvous: Rendezvous) -> None:
    job, device_type, log_level = pickle.loads((folder / "job").read_bytes())
    logging.basicConfig(format="%(message)s")
    logging.getLogger("gpn_dgl").setLevel(log_level)
    with stoppable(), joined_group(rendezvous.rank, device_type, rendezvous) as group:
        result = job(group)
        if group.is_leader:
            (folder / "result").write_bytes(pickle.dumps(result))
        group.total(0)  # nobody leaves while another is still receiving


def _report(folder: Path, rank: Rank, error: BaseException) -> None:
    if isinstance(error, KeyboardInterrupt | Stopped):
        return  # the exit code says it all
    if explain(error) is None:
        error = RuntimeError(f"worker {rank.number} failed:\n{''.join(traceback.format_exception(error))}")
    with atomic(folder / "error") as file:
        file.write_bytes(pickle.dumps(error))


def main(folder: Path, rank: Rank) -> None:
    threading.Thread(target=_end_with_launcher, args=[folder], daemon=True).start()
    rendezvous = Rendezvous.at_file(rank, folder / "rendezvous")
    with stoppable():
        try:
            _work(folder, rendezvous)
        except BaseException as error:
            with deferred_stop():
                os._exit(rendezvous.report_if_first(exit_code_of(error), partial(_report, folder, rank, error)))
        os._exit(0)  # leaving in good order waits for the others, and tearing down torch takes longer than a small job


if __name__ == "__main__":
    spare_full_collections()
    folder, *place = sys.argv[1:]
    own_rank = Rank(int(place[0]), int(place[1]), local=int(place[0])) if place else launched_rank()
    assert own_rank
    main(Path(folder), own_rank)
