"""Users' own srun, sbatch and torchrun lines, against a real Slurm."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gpn_dgl
from gpn_dgl.cluster import slurm as commands
from tests.support import DISTRIBUTED, assert_same_result, epochs_logged, fit, slurm_task, until

pytestmark = pytest.mark.usefixtures("slurm")

ENDLESS = "train g.npz --out run --epochs 1000000 --patience 1000000"


def srun(command):
    """Without --kill-on-bad-exit, so that the workers must end by themselves."""
    arguments = ["srun", "--nodes=2", sys.executable, "-m", "gpn_dgl", *command.split()]
    return subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def own_lines(process):
    return [line for line in process.communicate(timeout=120)[0].splitlines() if not line.startswith("srun:")]


@pytest.fixture
def sbatch(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return lambda script, command, *flags: commands.call(
        "sbatch", "--parsable", "--cpus-per-task=1", *flags, str(DISTRIBUTED / script), *command.split()
    ).strip()


def test_two_jobs_on_one_host_do_not_clash():
    jobs = [srun(f"train g.npz --out {seed} --seed {seed} --epochs 10 --quiet") for seed in (0, 1)]
    for seed, job in enumerate(jobs):
        assert (own_lines(job), job.returncode) == ([], 0)
        assert gpn_dgl.load(str(seed)).settings.workers == 2
        assert_same_result(gpn_dgl.load(str(seed)), fit("g.npz", seed=seed))


@pytest.mark.parametrize(("command", "code"), [("train none.npz --out run", 1), ("train g.npz --out run --epoch 1", 2)])
def test_an_error_is_printed_once(command, code):
    job = srun(command)
    assert [line for line in own_lines(job) if not line.startswith("See")] == [
        "gpn-dgl: error: none.npz does not exist and is not the name of a graph"
        if code == 1
        else "gpn-dgl: error: unknown argument --epoch; did you mean '--epochs'?"
    ]
    assert job.returncode == code


def test_the_tasks_of_one_srun_can_run_several_commands_in_turn():
    lines = [f'"$0" -m gpn_dgl prepare {data} --out shards --shards 2 --quiet' for data in ("none.npz", "g.npz")]
    done = subprocess.run(["srun", "--nodes=2", "sh", "-c", "; ".join(lines), sys.executable], capture_output=True)
    assert (done.returncode, done.stderr.count(b"gpn-dgl: error")) == (0, 1)
    assert gpn_dgl.read_graph("shards").topology.nodes == 120


def test_a_killed_leader_ends_the_others_with_one_message():
    job = srun(f"{ENDLESS} --quiet")
    until(lambda: epochs_logged(Path("run")) > 3)
    slurm_task(0).kill()
    (line,) = own_lines(job)
    assert "lost contact with another worker" in line


def test_a_users_script_ends_with_the_signals_code_on_every_worker():
    Path("mine.py").write_text("import gpn_dgl; gpn_dgl.fit('g.npz', 'run', epochs=10**6, patience=10**6)")
    job = subprocess.Popen(["srun", "--nodes=2", "--kill-on-bad-exit", "--job-name=mine", sys.executable, "mine.py"])
    until(lambda: epochs_logged(Path("run")) > 3)
    commands.call("scancel", "--signal=USR2", "--name=mine")
    assert job.wait(60) == 140


def test_doctor_checks_the_nodes_of_a_job():
    report = "\n".join(own_lines(job := srun("doctor")))
    assert job.returncode == 0, report
    assert report.count("all 2 workers reach each other by gloo") == 1
    assert re.search("ok +Slurm: .* main", report)


def test_the_srun_example_saves_and_requeues(sbatch):
    job = sbatch("srun.sbatch", ENDLESS)
    until(lambda: epochs_logged(Path("run")) > 3)
    commands.call("scancel", "--signal=USR2", job)
    until(lambda: commands.queue()[job].state == "PENDING")
    assert f"Saved a checkpoint after epoch {epochs_logged(Path('run'))}\n" in Path(f"slurm-{job}.out").read_text()


def test_the_torchrun_example_gives_the_one_worker_result(sbatch):
    sbatch("torchrun.sbatch", "train g.npz --out run --epochs 10", "--wait")
    assert gpn_dgl.load("run").settings.workers == 2
    assert_same_result(gpn_dgl.load("run"), fit("g.npz"))
