"""`symtrack study`: interrupted, resumed, and on a real Dask scheduler with two workers."""

import json
import signal
import subprocess
import sys
import time

import pytest
from distributed import Client, LocalCluster
from support import symtrack

from symtrack_ros.cli.main import main
from symtrack_ros.control.policy import load_policy
from symtrack_ros.errors import SymtrackError
from symtrack_ros.research.reporting import publish
from symtrack_ros.studies import jobs

STUDY = ["study", "paper", "--task", "particle", "--steps", "100", "--seeds", "2"]
STUDY += ["--variants", "unreduced", "reduced"]


def rows_of(out):
    return json.loads((out / "results.json").read_text())


def untimed(rows):
    return [{key: value for key, value in row.items() if key != "seconds"} for row in rows]


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    with subprocess.Popen([sys.executable, "-m", "symtrack_ros", *STUDY, "--out", out]) as process:
        while process.poll() is None and not list(out.glob("runs/*.checkpoint.npz")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert list(out.glob("runs/*.checkpoint.npz"))
    assert not (out / "results.json").exists()
    result = symtrack(*STUDY, "--out", out)
    assert result.returncode == 0, result.stderr
    return out


@pytest.mark.slow
def test_a_study_writes_its_rows_table_plots_and_policies(resumed):
    rows = rows_of(resumed)
    assert [(row["variant"], row["seed"]) for row in rows] == [
        (variant, seed) for variant in ("unreduced", "reduced") for seed in (0, 1)
    ]
    for row in rows:
        assert row["position_rms_m"] > row["position_mean_m"] > 0
        assert (row["steps"], row["seconds"] > 0) == (100 * 8192, True)
    assert max(row["position_mean_m"] for row in rows[2:]) < rows[0]["position_mean_m"]
    assert rows[2]["steps_to_return"] <= rows[2]["steps"]
    mean = 50 * (rows[2]["position_mean_m"] + rows[3]["position_mean_m"])
    assert f"| reduced | {mean:#.3g} ± " in (resumed / "table.md").read_text(encoding="utf-8")
    assert all((resumed / name).stat().st_size > 10_000 for name in ("learning.png", "errors.png"))
    assert load_policy(resumed / "runs/unreduced-seed1.onnx").info.training["seed"] == 1
    assert not list(resumed.glob("runs/*.npz"))


@pytest.mark.slow
def test_a_finished_study_trains_nothing_again_and_another_is_refused(resumed, refused):
    before = rows_of(resumed)
    assert main([*STUDY, "--out", str(resumed), "--seeds", "1"]) == 0
    assert rows_of(resumed) == before
    assert "differs in steps" in refused(*STUDY, "--out", resumed, "--steps", 7)
    assert "differs in vehicle" in refused(*STUDY, "--out", resumed, "--task", "astrobee")


@pytest.mark.slow
def test_two_dask_workers_give_the_results_of_the_interrupted_local_run(resumed, tmp_path):
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        result = symtrack(*STUDY, "--out", tmp_path, "--scheduler", cluster.scheduler_address)
        assert result.returncode == 0, result.stderr
        with Client(cluster) as client:
            done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(done) == 2
    assert min(done.values()) >= 1
    assert untimed(rows_of(tmp_path)) == untimed(rows_of(resumed))


def test_a_run_that_fails_lets_the_others_finish(tmp_path):
    def train(variant, seed, checkpoint, should_stop):
        if seed == 0:
            raise SymtrackError("it diverged")
        return jobs.Outcome({"row": {"variant": variant, "seed": seed}, "curves": {}})

    with pytest.raises(SymtrackError, match=r"1 of 12 runs failed. a-seed0: it diverged"):
        jobs.complete(train, ["a"], 12, {}, tmp_path)
    groups = jobs.collect(tmp_path, ["b", "a"])
    assert list(groups) == ["a"]
    publish(tmp_path, groups, "", {})
    assert [row["seed"] for row in rows_of(tmp_path)] == list(range(1, 12))
    (tmp_path / "runs/a-seed1.json").write_text("{}")
    with pytest.raises(SymtrackError, match=r"seed1\.json is damaged"):
        jobs.collect(tmp_path, ["a"])


def test_refusals(tmp_path, refused, monkeypatch):
    study = "study", "paper", "--out", tmp_path / "out", "--task"
    assert "particle, astrobee, quadrotor" in refused(*study, "quadcopter")
    assert "choose from unreduced, reduced" in refused(*study, "astrobee", "--variants", "position")
    assert "--seeds must be" in refused(*study, "particle", "--seeds", 0)
    assert not (tmp_path / "out").exists()
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        closed = cluster.scheduler_address
    monkeypatch.setattr(jobs, "CONNECTING", 1)
    assert "no Dask scheduler answers" in refused(*study, "particle", "--scheduler", closed)
