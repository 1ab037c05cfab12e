import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
NODES = ["controller", "planner", "recorder", "simulator", "trainer"]


@pytest.fixture
def checkout(tmp_path):
    ignore = shutil.ignore_patterns(".*", "build", "install", "log", "out", "flights", "*.egg-info")
    return shutil.copytree(ROOT, tmp_path / "src" / "symtrack_ros", ignore=ignore)


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=400, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


WHERE = "from symtrack_ros.assets import locate; print(locate('policy', 'crazyflie'))"


def test_colcon_builds_a_package_that_flies(checkout, tmp_path):
    run(sys.executable, "-m", "colcon", "build", cwd=tmp_path)
    prefix = tmp_path / "install" / "symtrack_ros"
    assert (prefix / "share/ament_index/resource_index/packages/symtrack_ros").exists()
    assert len(list((prefix / "share/symtrack_ros/launch").glob("*.launch.py"))) == 4
    assert all((prefix / "lib/symtrack_ros" / f"symtrack_{node}").exists() for node in NODES)
    script = (
        'source install/setup.bash && "$0" -c "$1" && "$2" fly hover --policy crazyflie --out o'
    )
    command = prefix / "lib/symtrack_ros/symtrack"
    output = run("bash", "-c", script, sys.executable, WHERE, command, cwd=tmp_path)
    assert output.startswith(str(prefix / "share"))
    assert json.loads((tmp_path / "o/metrics.json").read_text())["position_rmse_m"] < 0.01


def test_pip_installs_the_command_and_the_data(checkout, tmp_path):
    prefix = tmp_path / "prefix"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--ignore-installed",
        "--prefix",
        prefix,
        checkout,
    )
    environment = os.environ | {"PYTHONPATH": str(next(prefix.glob("lib/*/site-packages")))}
    assert run(sys.executable, "-c", WHERE, env=environment, cwd=tmp_path).startswith(str(prefix))
    plan = [prefix / "bin/symtrack", "plan", "tour", "--vehicle", "hummingbird", "--out", "p.csv"]
    assert "Wrote p.csv" in run(*plan, env=environment, cwd=tmp_path)


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("nodes.controller", {"jax", "torch", "pybullet", "onnx", "scipy", "plotly", "rosbags"}),
        ("nodes.planner", {"jax", "torch", "pybullet", "onnx", "plotly"}),
        ("interop.rotorpy", {"jax", "torch", "rclpy", "scipy"}),
        ("studies.paper", {"torch", "gymnasium", "distributed", "matplotlib", "rclpy"}),
        ("cli.main", {"numpy", "pydantic"}),
    ],
)
def test_imports_stay_light(module, unwanted):
    loaded = run(sys.executable, "-c", f"import sys, symtrack_ros.{module}; print(*sys.modules)")
    assert unwanted.isdisjoint(loaded.split())
