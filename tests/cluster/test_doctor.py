import re

from gpn_dgl.cli import main
from gpn_dgl.cluster import doctor
from gpn_dgl.kernels.push import ForwardPush


def test_doctor_starts_two_workers_and_names_their_kernels(capsys, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert main(["doctor", "--device", "cpu", "--workers", "2"]) == 0
    report = capsys.readouterr().out
    assert len(re.findall(r"\| [01] .* numba ", report)) == 2
    assert "torch 2." in report
    assert "all 2 workers reach each other" in report


def test_doctor_fails_for_a_wrong_kernel_and_still_reports_the_rest(capsys, monkeypatch):
    push = ForwardPush.__call__
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(ForwardPush, "__call__", lambda *arguments: push(*arguments)._replace(unsettled=0.5))
    assert main(["doctor", "--device", "cpu", "--workers", "1"]) == 1
    assert re.search("(?s)ok +METIS.*FAILED +kernels of worker 0: push loses mass", capsys.readouterr().err)


def test_a_cache_that_is_not_shared_or_whose_locks_do_not_hold_is_found(tmp_path):
    assert "not shared" in doctor._sharing_problem(tmp_path / "lock")
    (tmp_path / "lock").touch()
    assert "not lockable" in doctor._sharing_problem(tmp_path / "lock")
