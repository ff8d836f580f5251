"""Trains on a file under a memory limit, and prints by how many GiB the process grew after it had made its plan."""

import re
import sys
from pathlib import Path

from gpn_dgl.training import plan
from tests.support import fit


def status(name):
    return int(re.search(rf"{name}:\s+(\d+) kB", Path("/proc/self/status").read_text())[1]) / 2**20


def main(file, operator, limit):
    settings = {"operator": operator, "epochs": 1, "warmup_steps": 0, "hidden": 128, "flow_layers": 1, "epsilon": 1e-2}
    fit(file, **settings, memory=limit)  # loads the libraries and the kernels, and fills the cache
    training_sizes, before = plan.training_sizes, []

    def resetting_the_peak(*arguments):
        Path("/proc/self/clear_refs").write_text("5")
        before.append(status("VmRSS"))
        return training_sizes(*arguments)

    plan.training_sizes = resetting_the_peak
    fit(file, **settings, memory=limit)
    print(status("VmHWM") - before[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
