"""What `submit` asks for and what it refuses. None of this needs Slurm."""

import os
import re
import shlex
from pathlib import Path

import pytest

from gpn_dgl.cli.parser import parse
from gpn_dgl.cluster.slurm import Queued
from gpn_dgl.cluster.supervisor import verdict
from tests.support import DISTRIBUTED, fit, frames, python, written


def jobs_in(dry_run):
    """For each script, its #SBATCH options and its commands as gpn-dgl parses them."""
    return [
        (
            dict(shlex.split(line)[0].partition("=")[::2] for line in re.findall("#SBATCH --(.*)", script)),
            [parse(shlex.split(line.removesuffix(" ;;"))) for line in re.findall("set -- (.*)", script)],
        )
        for script in dry_run.split("#!/bin/bash")[1:]
    ]


def test_a_dry_run_needs_neither_slurm_nor_torch_and_writes_nothing(tmp_path):
    arguments = "-X", "importtime", "-m", "gpn_dgl", "submit", "train", "g.npz", "--out", "run", "--dry-run"
    result = python(*arguments, env={**os.environ, "PATH": ""})
    assert "#SBATCH --signal=USR2@120" in result.stdout
    assert "torch" not in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["g.npz"]


@pytest.mark.parametrize("command", ["train", "train --prepare", "evaluate --splits 1"])
def test_the_job_that_reads_the_tables_gets_their_flags(submit, tmp_path, command):
    written(tmp_path, *frames())
    flags = "nodes.csv --edges edges.csv --drop x0 --drop x1 --unlabelled=-1 --out run --dry-run"
    (_, (first,)), *_ = jobs_in(submit(f"{command} {flags}"))
    assert (first.data, first.edges, first.drop, first.unlabelled) == ("nodes.csv", "edges.csv", ["x0", "x1"], ["-1"])


def test_a_mistake_in_small_tables_is_named_before_anything_is_queued(submit, tmp_path):
    written(tmp_path, *frames())
    assert "Nope" in submit("train nodes.csv --edges edges.csv --id-column Nope --out run --dry-run", code=1)


def test_flags_override_the_profile_and_preparation_gets_no_gpu(submit):
    flags = "--time 1-12 train g.npz --account me --out run --epochs 7 --prepare --sbatch exclusive --dry-run --profile"
    (first, (prepare,)), (second, (train,)) = jobs_in(submit(flags, DISTRIBUTED / "profiles/gpu.yaml"))
    assert first.items() >= {"partition": "cpu", "nodes": "1", "account": "me", "mem": "262144M"}.items()
    assert not first.keys() & {"gres", "exclusive"}
    wanted = {
        "partition": "gpu",
        "nodes": "2",
        "ntasks-per-node": "4",
        "gres": "gpu:4",
        "time": "2160",
        "exclusive": "",
    }
    assert second.items() >= (wanted | {"dependency": "afterok:JOB_OF_prepare"}).items()
    assert (prepare.data, prepare.shards) == ("g.npz", 8)
    assert (train.data, train.workers, train.device, train.epochs) == (str(prepare.out), "8", "cuda", "7")


def test_the_resources_and_not_a_laptops_config_say_where_a_job_runs(submit):
    config = fit("g.npz", "laptop").path / "config.yaml"
    ((header, (train,)),) = jobs_in(submit("--out run --workers 4 --gpus 4 train g.npz --dry-run --config", config))
    assert (header["gres"], train.workers, train.device, train.epochs) == ("gpu:4", "4", "cuda", "10")


def test_other_sbatch_options_join_our_own(submit):
    Path("p.yaml").write_text("gpus: 1\nsbatch:\n  gres: scratch:10\n  mail-type: END\n  dependency: afterok:7\n")
    (first, _), (second, _) = jobs_in(submit("train later.npz --out run --prepare --profile p.yaml --dry-run"))
    assert (first.get("gres"), first["mail-type"], first["dependency"]) == (None, "END", "afterok:7")
    assert (second["gres"], second["dependency"]) == ("gpu:1,scratch:10", "afterok:JOB_OF_prepare")


def test_a_sweep_has_every_combination_and_a_copy_of_the_config(submit):
    Path("c.yaml").write_text("latent: 5\ndropout: 0.1\n")
    flags = "--seeds 0-1,7 --vary Dropout=0.2,0.3 --vary hidden=none;8,8 --max-parallel 3 --config c.yaml --dry-run"
    ((header, runs),) = jobs_in(submit(f"train g.npz --out sweep {flags}"))
    assert header["array"] == "0-11%3"
    assert {(run.seed, run.dropout, run.hidden, run.latent, run.config) for run in runs} == {
        (seed, dropout, hidden, "5", None) for seed in "017" for dropout in ("0.2", "0.3") for hidden in ("none", "8,8")
    }
    assert len({run.out for run in runs}) == 12


def test_a_scaling_benchmark_takes_no_more_than_each_count_needs(submit):
    jobs = jobs_in(submit("bench scaling --out b --nodes 2 --gpus 4 --dry-run"))
    assert [(header["nodes"], header["gres"], bench.only) for header, (bench,) in jobs] == [
        ("1", "gpu:1", 1),
        ("1", "gpu:2", 2),
        ("1", "gpu:4", 4),
        ("2", "gpu:4", 8),
    ]


@pytest.mark.parametrize(
    "text",
    ["time: 1h 30m\nmem: 2 GiB\n", "\ufeffTime: '01:30:00'\r\n\r\nMEM: 2048mb\r\n", "# mine\ntime: 90\nmem: 2g"],
)
def test_profiles_as_people_type_them(submit, text):
    Path("p.yaml").write_text(text, encoding="utf-8")
    ((header, _),) = jobs_in(submit("train g.npz --out run --profile p.yaml --dry-run"))
    assert (header["time"], header["mem"]) == ("90", "2048M")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--time", "4:00"], "time must be a time such as"),
        (["--mem", "64"], "mem must be a size with its unit"),
        (["--name", "a\ntouch x"], "name must be one line"),
        (["--sbatch", "comment=a\ntouch x"], "sbatch must be long sbatch options"),
        (["--sbatch", "output=x"], "none for what submit sets"),
        (["--sbatch", "gres=gpu:4"], "none for what submit sets"),
        (["--out", "a\ntouch x"], "control character"),
        (["--out", "g.npz"], "neither empty nor a run"),
        (["--profile", "none"], "the profile none is not a file"),
        (["--nodes", "2", "--workers", "3"], "cannot be divided evenly"),
        (["--device", "cuda"], "asks for no GPU"),
        (["--epochs", "0"], "epochs must be"),
        (["--seeds", "3"], "a seed or a count"),
        (["--seeds", "0-999999999"], "a sweep can have 1,000 runs"),
        (["--seeds", "0-99", "--vary", "latent=1-11"], "this one has 1,100"),
        (["--seeds", "0-1", "--seed", "4"], "seed is both set and varied"),
        (["--vary", "dropuot=0.1,0.2"], "did you mean 'dropout'"),
        (["--vary", "dropout=0.1,2"], "dropout must be"),
        (["--vary", "workers=1,2"], "workers cannot vary"),
        (["--vary", "dropout"], "give a setting and its values"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_queued(submit, flags, message):
    assert message in submit("train g.npz --out run --dry-run", *flags, code=1)


def test_other_mistakes_are_named(submit):
    assert "did you mean 'cora-ml'" in submit("train cora-mk --out run --dry-run", code=1)
    assert "did you mean '--nodes'" in submit("train g.npz --out run --node 2", code=2)
    assert "submit must be followed by one of train" in submit("--nodes 2", code=2)
    assert "are for train" in submit("bench stages --out b --seeds 0-1", code=1)
    assert "nothing was submitted with --out run" in submit("status run", code=1)
    assert "did you mean '--gpus'" in submit("--gres gpu:4 train g.npz --out run", code=2)
    assert "run is not a run" in submit("predict run --out p.csv --dry-run", code=1)
    fit("g.npz", "run")
    assert "ends in .parquet or .csv" in submit("predict run --out p.txt --dry-run", code=1)
    assert "holds a run with epochs 10, not 11" in submit("train g.npz --out run --epochs 11 --dry-run", code=1)
    assert "holds a run with epochs 10, not 1000" in submit("train g.npz --out run --dry-run", code=1)
    assert "is not an empty folder" in submit("train g.npz --out run --seeds 0-1 --dry-run", code=1)


@pytest.mark.parametrize(
    ("code", "state", "reason", "preempted", "restarts", "cause"),
    [
        (140, "RUNNING", "None", False, 1, "time limit"),
        (143, "COMPLETING", "TimeLimit", False, 1, "time limit"),
        (140, "COMPLETING", "None", False, 1, "cancelled"),
        (143, "COMPLETING", "None", False, 2, "requeued by Slurm"),
        (143, "RUNNING", "None", True, 1, "pre-empted"),
        (143, "RUNNING", "None", False, 1, "failed"),
    ],
)
def test_the_cause_of_an_end_follows_from_the_exit_code_and_the_queue(code, state, reason, preempted, restarts, cause):
    assert verdict(code, Queued(state, reason, preempted, restarts, "job"), restarts=1) == cause
