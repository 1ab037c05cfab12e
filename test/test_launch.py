"""Every launch file under `ros2 launch`. These need ROS's launch_ros, which no index has."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import documented, run

from bench.pages import blocks
from symtrack_ros.control.policy import load_policy
from symtrack_ros.logs.reading import read_log
from symtrack_ros.nodes.graphs import runner
from symtrack_ros.nodes.graphs.graph import NodeSpec
from symtrack_ros.nodes.graphs.simulation import SimulationOptions, simulation

pytestmark = pytest.mark.launch
LAUNCH = ["ros2", "launch", "symtrack_ros"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def metrics_of(out):
    return json.loads(Path(out, "metrics.json").read_text())


@contextlib.contextmanager
def launched(*arguments, **options):
    """It ends as a terminal's Ctrl-C would end it."""
    with subprocess.Popen([*LAUNCH, *arguments], start_new_session=True, **options) as process:
        try:
            yield
        finally:
            os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == 0


@pytest.mark.parametrize("name", ["sim", "hardware", "train", "record"])
def test_every_argument_is_described(name):
    described = run(*LAUNCH, f"{name}.launch.py", "-s")
    assert "'namespace'" in described
    assert "no description given" not in described


def test_training_then_flying():
    run(*LAUNCH, "train.launch.py", "vehicle:=hummingbird", "out:=é 1.onnx", "seed:=3")
    assert load_policy("é 1.onnx").info.training["seed"] == 3
    run(*LAUNCH, "sim.launch.py", "mission:=tour", "policy:=é 1.onnx", "wind:=[1,0,0]", "out:=on")
    assert metrics_of("on")["position_rmse_m"] < 0.01


def test_bad_arguments_fail_the_launch_with_their_cause():
    result = subprocess.run([*LAUNCH, "sim.launch.py", "mission:=absent"], capture_output=True)
    assert result.returncode != 0
    assert b"neither a file nor a shipped name" in result.stdout + result.stderr


def test_three_vehicles_in_one_launch_each_fly_to_their_end():
    (code,) = blocks("fly.md", "python")
    Path("fleet.launch.py").write_text(code)
    run("ros2", "launch", "fleet.launch.py")
    durations = set()
    for folder in Path("flights").iterdir():
        assert metrics_of(folder)["position_rmse_m"] < 0.01
        durations.add(metrics_of(folder)["duration_s"])
    assert len(durations) == 3


def test_the_recorder_beside_a_flight():
    with launched("record.launch.py", "bag:=mine", "namespace:=uav"):
        options = "namespace:=uav", f"domain:={os.environ['ROS_DOMAIN_ID']}", "real_time:=true"
        run(*LAUNCH, "sim.launch.py", "mission:=tour", "out:=flight", *options)
    times, flown = (read_log(Path(bag)).state.times for bag in ("mine", "flight"))
    assert times[0] < 3.5  # no flight waits for it, and a missed announcement is repeated after 3 s
    assert len(times) > 0.95 * sum(flown >= times[0])


def test_a_rehearsal():
    run(*LAUNCH, "sim.launch.py", "mission:=hover", "policy:=crazyflie-rates", "autopilot:=px4")
    assert json.loads(next(Path().glob("flights/*/rehearsal.json")).read_text())["landed"]


def test_the_first_flight_against_a_stand_in(tmp_path):
    """The manual's calls, with Ctrl-C in the air for a landing."""
    flight = simulation(SimulationOptions(policy="crazyflie-rates", autopilot="px4", out="unused"))
    given, ros = flight.nodes[0].parameters | {"operate": False}, {"env": flight.environment}
    standin = runner.start_node(flight, NodeSpec("standin", given), tmp_path)

    def ask(name):
        call, end = ["ros2", "service", "call", f"/supervisor/{name}"], time.monotonic() + 40
        while "success=True" not in (said := run(*call, "std_srvs/srv/Trigger", **ros)):
            assert time.monotonic() < end, said

    try:
        words = documented("hardware.md#3-fly", link=given["link"], policy="crazyflie-rates")
        with launched(*words[len(LAUNCH) :], "bag:=bag", **ros):
            for name in "arm", "takeoff", "track":
                ask(name)
            time.sleep(5)
    finally:
        runner.end([standin])
    log = read_log(tmp_path / "bag")
    assert [phase.text for phase in log.phases if phase.text not in ("disarmed", "ready")] == [
        *("takeoff", "hold", "track", "land")
    ]
    assert not log.faults
    assert log.state.values[2, -1] < 0.05
