import json
import re
import subprocess
import sys

import pytest
from support import run

from bench.common import copy_of_checkout

NODES = ["controller", "planner", "recorder", "simulator", "standin", "supervisor", "trainer"]
WHERE = "from symtrack_ros.assets import locate; print(locate('policy', 'crazyflie'))"


def test_colcon_builds_a_package_that_flies_and_passes_tests(tmp_path):
    copy_of_checkout(tmp_path)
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
    questions = (
        f"null\n{json.dumps({'bag': 'é', 'namespace': 'uav'})}\n{json.dumps({'recorder': 2})}"
    )
    builder = 'source install/setup.bash && "$0" record', command.with_name("symtrack_builder")
    said = run("bash", "-c", *builder, input=questions, cwd=tmp_path)
    arguments, graph, outcome = map(json.loads, said.splitlines())
    assert arguments["answer"]["use_sim_time"][0] == "false"
    assert graph["answer"]["nodes"]["recorder"]["bag"] == "é"
    assert outcome == {"error": "the recorder failed, with status 2"}
    some = "--pytest-args", "-k", "test_version_2_policy", "--ignore-glob=test/test_[!r]*"
    run(sys.executable, "-m", "colcon", "test", *some, cwd=tmp_path)
    report = (tmp_path / "build/symtrack_ros/pytest.xml").read_text()
    assert 'errors="0" failures="0" skipped="0" tests="3"' in report


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("nodes.controller", {"jax", "torch", "pybullet", "onnx", "scipy", "plotly", "rosbags"}),
        ("nodes.planner", {"jax", "torch", "pybullet", "onnx", "plotly"}),
        ("interop.rotorpy", {"jax", "torch", "rclpy", "scipy"}),
        ("research.paper", {"torch", "gymnasium", "distributed", "matplotlib", "rclpy"}),
    ],
)
def test_imports_stay_light(module, unwanted):
    loaded = run(sys.executable, "-c", f"import sys, symtrack_ros.{module}; print(*sys.modules)")
    assert unwanted.isdisjoint(loaded.split())


HEAVY = {"jax", "torch", "gymnasium", "distributed", "pybullet", "rclpy", "pymavlink", "onnx"}
HEAVY |= {"onnxruntime", "rosbags", "pandas", "pyulog", "plotly", "matplotlib"}
HEAVY |= {"scipy", "pydantic", "numpy"}


def test_each_command_imports_only_what_it_uses(tmp_path):
    uses = {
        "plan tour --vehicle crazyflie --out plan.csv": "scipy",
        "fly hover --policy crazyflie --out flight": "scipy onnxruntime rosbags plotly",
        "evaluate flight --out report": "rosbags plotly",
        "replay flight": "rosbags onnxruntime",
        "discover D4 --out found": "",
        "discover crazyflie --samples 2000 --out found --force": "scipy",
    }

    def imported(line):
        command = sys.executable, "-X", "importtime", "-m", "symtrack_ros", *line.split()
        said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        return HEAVY & set(re.findall(r"\| +(\w+)$", said.stderr, re.M))

    assert imported("--help") == set()
    for line, libraries in uses.items():
        assert imported(line) == {"numpy", "pydantic", *libraries.split()}, line
