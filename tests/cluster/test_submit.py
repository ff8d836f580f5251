"""`submit` against a real Slurm."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpn_dgl
from gpn_dgl.cluster import slurm as commands
from gpn_dgl.cluster.submission import Submission
from gpn_dgl.training.checkpoint import Checkpoint
from tests.support import DISTRIBUTED, arrays, assert_same_result, epochs_logged, fit, log_of, slurm_task, until

pytestmark = pytest.mark.usefixtures("slurm")

ENDLESS = "--cpus 1 --epochs 1000000 --patience 1000000 --checkpoint-every 1000"


def job_of(out):
    return Submission.read(Path(out)).tasks[-1].job


def saved_epoch(run):
    return Checkpoint.read(run / "checkpoint.safetensors").info["progress"]["epoch"]


def signal_time_limit(run):
    subprocess.run(["scancel", "--signal=USR2", job_of(run)], check=True)


def test_two_nodes_give_the_one_worker_result_and_odd_names_stay_text(submit, tmp_path):
    odd = """it's "a" $(touch made) `touch made`; #5%j"""
    data, run = Path("g.npz").rename(f"{odd}.npz"), Path(odd) / odd
    profile = DISTRIBUTED / "profiles/local.yaml"
    submit("train --epochs 10 --prepare --wait --profile", profile, data, "--out", run, "--name", f"{odd} |")

    model = gpn_dgl.load(run)
    assert model.settings.workers == 2
    assert_same_result(model, fit(data))
    assert "NodeList=n[1-2]" in commands.call("scontrol", "show", "job", job_of(run))
    assert commands.queue()[job_of(run)].name == f"{odd} |"
    assert not list(tmp_path.rglob("made"))
    preparing, training = submit("logs --lines 0", run).split("==> train")
    assert "Shards: 2" in preparing
    assert "Shards: 2" not in training
    assert training.count("Trained 10 epochs") == 1
    again = "train --epochs 10 --prepare --overwrite --dry-run --nodes 2"
    assert "set -- prepare" not in submit(again, data, "--out", run)
    assert "set -- prepare" in submit(again, data, "--out", run, "--sbatch", "dependency=afterok:1")
    data.touch()
    assert "set -- prepare" in submit(again, data, "--out", run)


def test_an_evaluation_runs_as_an_array_of_splits(submit):
    options = "g.npz --out study --epochs 5 --splits 2 --seeds 2 --methods gpn --experiments clean"
    printed = submit(f"evaluate {options} --cpus 1 --wait")
    assert "Submitted 2 task(s)" in printed
    assert re.search(r"\| gpn +\| 4 ", submit("results study"))
    alone = gpn_dgl.evaluate("g.npz", "alone", epochs=5, splits=2, seeds=2, methods="gpn", experiments="clean")
    submitted = json.loads(Path("study/results.json").read_text())
    assert submitted["results"]["clean"]["gpn"]["nll"] == pytest.approx(
        alone["results"]["clean"]["gpn"]["nll"], abs=1e-4
    )


def test_an_array_of_3_seeds_gives_one_table(submit):
    printed = submit("train g.npz --out sweep --epochs 10 --cpus 1 --seeds 0-2 --max-parallel 2 --wait")
    table = pd.read_csv("sweep/table.csv")
    expected = [fit("g.npz", seed=seed).metrics["test"]["nll"] for seed in range(3)]
    assert table.seed.tolist() == [0, 1, 2]
    np.testing.assert_allclose(table.test_nll, expected, atol=1e-4)
    assert f"{table.test_nll.mean():.3f} ± {table.test_nll.std():.3f} | mean ± sd of 3" in printed
    assert Path("sweep/table.md").read_text() == submit("results sweep")

    assert "Submitted 1 task(s)" in submit("train g.npz --out sweep --epochs 10 --seeds 0-3 --sbatch hold")
    submit("cancel sweep")
    submit("results sweep")
    assert pd.read_csv("sweep/table.csv").state.tolist() == ["finished"] * 3 + ["cancelled"]

    fit(arrays(seed=1), "sweep/seed-1", seed=1, overwrite=True)
    submit("results sweep")
    assert pd.read_csv("sweep/table.csv").state.tolist() == ["finished", "replaced", "finished", "cancelled"]
    assert submit("train g.npz --out sweep --epochs 10 --seeds 0-2 --dry-run").count("set -- train") == 1

    shutil.rmtree("sweep.slurm")
    Path("g.npz").write_bytes(b"no graph")
    printed = submit("train g.npz --out sweep --epochs 10 --cpus 1 --seeds 0,1 --wait", code=1)
    assert len(re.findall(r"failed .* error: cannot read g\.npz", printed)) == 2
    assert pd.read_csv("sweep/table.csv").test_nll.isna().all()  # the runs that are there are of other data


def test_the_time_limit_requeues_a_job_until_it_finishes_or_has_used_its_requeues(submit):
    run, endless = Path("run"), Path("endless")
    fit("g.npz", run, epochs=1)
    submit(f"train g.npz --out endless {ENDLESS} --requeues 1", "--setup", "set -euo pipefail")
    submit("train g.npz --out run --nodes 2 --cpus 1 --epochs 400 --patience 400 --overwrite")
    for each in (run, endless):
        until(lambda each=each: epochs_logged(each) > 3)
        signal_time_limit(each)
    until(lambda: commands.queue()[job_of(endless)].state == "PENDING")
    first = saved_epoch(endless)
    until(lambda: epochs_logged(endless) > first)
    signal_time_limit(endless)

    until(lambda: re.search(r"out of time \| 1 ", submit("status endless")))
    assert saved_epoch(endless) == epochs_logged(endless) > first
    until(lambda: re.search(r"finished \| 1 ", submit("status run")))
    log = submit("logs run --lines 0")
    assert re.search(r"Saved a checkpoint after (epoch \d+)\n.*Requeueing.*Resuming after \1\n", log, re.DOTALL)
    assert log.count("stopped by SIGUSR2") == 1
    assert [line["epoch"] for line in log_of(gpn_dgl.load(run))] == list(range(1, 401))


@pytest.mark.parametrize("grace", [0, 60])
def test_a_pre_empted_job_saves_and_returns_to_the_queue(submit, grace):
    run = Path("run")
    commands.call("scontrol", "update", "partition=main", f"GraceTime={grace}")
    submit(f"train g.npz --out run {ENDLESS} --requeues 0")
    until(lambda: epochs_logged(run) > 3)
    commands.call("sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--wrap=sleep 300")
    until(lambda: commands.queue()[job_of(run)].state == "PENDING")
    assert saved_epoch(run) == epochs_logged(run)
    assert json.loads(Path(f"run.slurm/{job_of(run)}.json").read_text())["state"] == "requeued"
    assert submit("cancel run") == "Cancelled 1 job(s)\n"


def test_a_cancelled_job_saves_and_stays_cancelled(submit):
    run, command = Path("run"), f"train g.npz --out run --nodes 2 {ENDLESS}"
    submit(command)
    assert "1 job(s) in the queue" in submit(command, code=1)
    until(lambda: epochs_logged(run) > 3)
    assert re.search(r"running .* \d+ epochs", submit("status run"))
    submit("cancel run")
    assert commands.queue()[job_of(run)].state == "CANCELLED"
    assert "cancelled" in submit("status run.slurm")
    assert saved_epoch(run) == epochs_logged(run)
    assert submit("logs run train").count("gpn-dgl: ") == 1


def test_the_status_names_the_first_cause(submit):
    submit(f"train g.npz --out run --nodes 2 {ENDLESS}")
    until(lambda: epochs_logged(Path("run")) > 3)
    slurm_task(1).kill()
    until(lambda: re.search("failed .* n2: task 1: Killed", submit("status run")))
    printed = submit("train g.npz --out other --wait --setup", "modul load cuda", code=1)
    assert re.search("failed .* modul: command not found", printed)


def test_a_job_that_slurm_refuses_takes_its_preparation_with_it(submit):
    flags = "--prepare --prepare-partition main --partition none --name refused"
    (line,) = submit(f"train g.npz --out run {flags}", code=1).splitlines()
    assert "Slurm refused the job: invalid partition specified: none" in line
    (job,) = [id for id, job in commands.queue().items() if job.name == "refused"]
    until(lambda: commands.queue()[job].state == "CANCELLED")


def test_flags_win_over_sbatchs_variables(submit, monkeypatch):
    monkeypatch.setenv("SBATCH_PARTITION", "urgent")
    submit("train g.npz --out run --partition main --sbatch hold")
    assert "Partition=main" in commands.call("scontrol", "show", "job", job_of("run"))


def test_a_scaling_benchmark_is_a_job_for_each_count_and_one_plot(submit):
    command = "bench scaling g.npz --out b --workers 1,2 --nodes 2 --mode strong --runs 2 --wait"
    submit(command)
    one, two = json.loads(Path("b/results.json").read_text())["rows"]
    assert (one["workers"], two["workers"]) == (1, 2)
    assert two["speedup"] == pytest.approx(one["step_s"]["median"] / two["step_s"]["median"])
    assert two["train_loss"] == pytest.approx(one["train_loss"], rel=1e-3)
    assert "NodeList=n[1-2]" in commands.call("scontrol", "show", "job", job_of("b"))
    assert Path("b/plot.png").read_bytes().startswith(b"\x89PNG")
    assert "All of it is done" in submit(command)
    submit(command, "--workers", "2")
    assert len(json.loads(Path("b/results.json").read_text())["rows"]) == 2
    assert submit(command, "--workers", "1,2,4", "--dry-run").count("#!/bin/bash") == 1
    assert "other data, options or hardware" in submit(command, "--partition", "urgent", code=1)
