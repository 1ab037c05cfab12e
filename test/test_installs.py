"""Installs into new environments, outside the checkout, from the package index."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import run

from bench.common import copy_of_checkout
from symtrack_ros.nodes.graphs import runner
from symtrack_ros.nodes.graphs.simulation import SimulationOptions, simulation

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("micromamba"), reason="it provides the Pythons"),
]

WHERE = "import symtrack_ros.assets as a; print(a.__file__, a.locate('policy', 'crazyflie'))"
OURS = ("PYTHONPATH", "LD_LIBRARY_PATH", "AMENT_PREFIX_PATH", "_ROS_WHEELS")


def unsourced(environment):
    """As a shell that has seen no other install of symtrack or ROS."""
    return {key: value for key, value in environment.items() if not key.startswith(OURS)}


@pytest.fixture
def in_new(tmp_path, monkeypatch):
    """Runs a program of the environment in `new`, from an empty folder."""
    (folder := tmp_path / "mon labo é").mkdir()
    monkeypatch.chdir(folder)
    return lambda name, *more: run(tmp_path / "new/bin" / name, *more, env=unsourced(os.environ))


def error_of(out):
    return json.loads(Path(out, "metrics.json").read_text())["position_rmse_m"]


def conda_environment(tmp_path, *packages):
    run("micromamba", "create", "-y", "-p", tmp_path / "new", "-c", "conda-forge", "pip", *packages)


def test_a_wheel_serves_a_vehicle_with_humbles_python_and_old_numpy(tmp_path, in_new, monkeypatch):
    conda_environment(tmp_path, "python=3.10")
    in_new("pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, copy_of_checkout(tmp_path))
    (wheel,) = tmp_path.glob("*.whl")
    in_new("pip", "install", "--no-compile", f"{wheel}[cpu,mavlink,report,ros]", "numpy==1.26.4")
    assert in_new("python", "-c", WHERE).count(str(tmp_path / "new")) == 2
    assert {"jax", "pybullet", "onnx"}.isdisjoint(in_new("pip", "list").split())
    in_new("python", "-c", "import symtrack_ros.nodes.supervisor, symtrack_ros.autopilots.px4")

    flight = simulation(SimulationOptions(mission="tour", out="onboard"))
    processes = {"simulator": runner.start_node(flight, flight.nodes[0], tmp_path)}
    try:
        monkeypatch.setattr(sys, "executable", str(tmp_path / "new/bin/python"))
        onboard = flight._replace(environment=unsourced(flight.environment))
        for node in flight.nodes[1:]:
            processes[node.name] = runner.start_node(onboard, node, tmp_path)
        assert processes["simulator"].wait(200) == 0
    finally:
        runner.end(list(processes.values()))
    in_new("symtrack", "evaluate", "onboard", "--out", "report")
    assert error_of("report") < 0.01
    command = [tmp_path / "new/bin/symtrack", "train", "crazyflie", "--out", "policy.onnx"]
    refusal = subprocess.run(command, env=unsourced(os.environ), capture_output=True, text=True)
    assert "its extra 'train'" in refusal.stderr


def test_a_git_url_serves_the_main_job_on_jazzys_python(tmp_path, in_new):
    """PyPI has no wheel of PyBullet for it, and compiling takes minutes."""
    conda_environment(tmp_path, "python=3.12", "pybullet")
    url = f"symtrack_ros[cpu,train,sim,ros] @ git+file://localhost{copy_of_checkout(tmp_path)}"
    in_new("pip", "install", "--no-compile", url)
    assert in_new("python", "-c", WHERE).count(str(tmp_path / "new")) == 2
    in_new("symtrack", "train", "crazyflie", "--out", "policy.onnx")
    in_new("symtrack", "fly", "tour", "--policy", "policy.onnx", "--out", "flight")
    assert error_of("flight") < 0.01
