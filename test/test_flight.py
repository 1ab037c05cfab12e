"""Whole flights: real rclpy nodes in separate processes, over DDS."""

import hashlib
import json
import os
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader
from support import changed, save, symtrack

from symtrack_ros.assets import locate
from symtrack_ros.cli.main import main
from symtrack_ros.errors import SymtrackError
from symtrack_ros.logs.reading import read_log
from symtrack_ros.nodes import isolation
from symtrack_ros.nodes.graphs import runner
from symtrack_ros.nodes.graphs.graph import Graph, NodeSpec
from symtrack_ros.nodes.graphs.simulation import SimulationOptions, simulation
from symtrack_ros.vehicles.description import load_vehicle


def metrics_of(out):
    return json.loads((out / "metrics.json").read_text())


def fly(mission, out, *options, policy="crazyflie"):
    result = symtrack("fly", mission, "--policy", policy, "--out", out, *options)
    assert result.returncode == 0, result.stderr
    return metrics_of(out)


def test_the_figure_eight(tmp_path, refused):
    out = tmp_path / "vol d'essai é"
    metrics = fly("figure_eight", out)
    assert metrics["position_rmse_m"] < 0.01
    assert (metrics["samples"], metrics["unscored_samples"]) == (2001, 0)
    with (out / "bag" / "bag.mcap").open("rb") as file:  # read by MCAP's own library
        topics = {channel.topic for _, channel, _ in make_reader(file).iter_messages()}
    assert topics >= {"/odometry", "/command", "/reference", "/reference_action", "/planned_path"}
    assert symtrack("evaluate", out / "bag", "--out", tmp_path / "again").returncode == 0
    assert metrics_of(tmp_path / "again") == metrics
    setup = read_log(out).setup
    assert setup.keys() == {"simulator", "planner", "controller", "recorder"}
    assert setup["planner"]["parameters"]["mission"] == "figure_eight"
    flown = hashlib.sha256(locate("policy", "crazyflie").read_bytes()).hexdigest()
    assert setup["controller"]["policy"]["sha256"] == flown
    assert metrics["saturation"] == 0
    assert main(["replay", str(out), "--tolerance", "1e-9", "--out", str(tmp_path / "r.csv")]) == 0
    assert np.loadtxt(tmp_path / "r.csv", delimiter=",", skiprows=1).shape == (2001, 9)
    assert main(["replay", str(out), "--law", "geometric", "--tolerance", "0.01"]) == 3
    assert "commands thrust, roll_rate" in refused("replay", out, "--policy", "crazyflie-rates")
    assert "exists already" in refused("fly", "hover", "--policy", "crazyflie", "--out", out)
    (out / "notes.txt").write_text("mine")
    assert fly("hover", out, "--force")["duration_s"] < 4
    assert (out / "notes.txt").read_text() == "mine"


@pytest.mark.slow
def test_vehicles_share_a_domain_and_lockstep_does_not_depend_on_load(tmp_path):
    def in_namespace(name):
        domain = os.environ["ROS_DOMAIN_ID"]
        return fly("tour", tmp_path / name, "--namespace", name, "--domain", domain)

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(in_namespace, ["left", "right"])
    assert first == second == fly("tour", tmp_path / "alone")
    assert first["position_rmse_m"] < 0.01


@pytest.mark.parametrize("name", ["crazyswarm2_figure8", "uav_trajectories_waypoints1"])
def test_other_tools_files(tmp_path, name):
    path = Path(__file__).resolve().parents[2] / "shared" / "data" / f"{name}.csv"
    if not path.exists():
        pytest.skip("the public data is absent")
    assert fly(path, tmp_path)["position_rmse_m"] < 0.02


def test_a_policy_flies_another_vehicle_than_its_own(tmp_path, refused):
    heavy = save(tmp_path / "heavy.yaml", changed("crazyflie", mass=0.036))
    fly("hover", tmp_path, "--true-vehicle", heavy)
    thrust = read_log(tmp_path).commands.values[:, -100:].sum(axis=0).mean()
    assert thrust == pytest.approx(0.036 * 9.81, rel=0.02)
    other = "--true-vehicle", "astrobee"
    assert "must have the kind" in refused("fly", "hover", "--policy", "crazyflie", *other)


HANGING = """
import ctypes, sys
from rclpy.node import Node
from symtrack_ros.nodes import runtime

class Hanging(runtime.Process, Node):
    finished = True

    def close(self, executor):
        if sys.argv[1] == "failed":
            raise OSError("the disk is full")

    def destroy_node(self):
        ctypes.PyDLL(None).sleep(100)  # with the interpreter's lock

runtime._TEARDOWN = 1
sys.exit(runtime.serve(lambda: Hanging("hanging")))
"""


def test_a_node_that_hangs_in_teardown_ends_and_keeps_its_outcome():
    def status(how):
        return {"one": subprocess.run([sys.executable, "-c", HANGING, how], timeout=60).returncode}

    graph = Graph([NodeSpec("one", {})], "/", {}, "")
    assert graph.outcome(status("done")) == "Done"
    with pytest.raises(SymtrackError, match="the one failed, with status 1"):
        graph.outcome(status("failed"))


LANDING = """
import time
from rclpy.node import Node
from symtrack_ros.nodes import runtime

class Landing(runtime.Process, Node):
    def close(self, executor):
        end = time.monotonic() + 0.5
        while time.monotonic() < end:
            executor.spin_once(timeout_sec=0.01)
        print("landed", flush=True)

runtime.serve(lambda: print("flying", flush=True) or Landing("landing"))
"""


def test_a_signal_during_anothers_handler_does_not_freeze_a_node():
    """ros2 launch passes on the Ctrl-C that the terminal has just sent."""
    with subprocess.Popen([sys.executable, "-c", LANDING], stdout=subprocess.PIPE) as node:
        try:
            assert node.stdout.readline() == b"flying\n"
            end = time.monotonic() + 0.4
            while time.monotonic() < end:
                node.send_signal(signal.SIGINT)
            assert node.communicate(timeout=30)[0] == b"landed\n"
        finally:
            node.kill()


def test_rate_commands_in_wind_far_from_the_origin(tmp_path):
    points = [{"position": [5e6 + x, -5e6, 0], "yaw": 3.0 - x} for x in (0, 1.5)]
    mission = save(tmp_path / "m.yaml", {"waypoints": points})
    metrics = fly(mission, tmp_path, "--wind", 0.5, 0, 0, policy="hummingbird-rates")
    assert metrics["position_rmse_m"] < 0.01


def test_astrobee_flies_a_mission_in_se3_within_its_limits(tmp_path):
    points = [
        {"position": [0, 0, -1], "attitude": [0.6, 0, 0.8, 0]},
        {"position": [0.3, 0.1, -1.1], "roll": 2.0, "pitch": -0.5},
    ]
    metrics = fly(save(tmp_path / "m.yaml", {"waypoints": points}), tmp_path, policy="astrobee")
    assert metrics["position_rmse_m"] < 0.005
    assert metrics["attitude_rmse_rad"] < 0.02
    log, astrobee = read_log(tmp_path), load_vehicle("astrobee")
    assert log.channels == astrobee.channels()
    assert (np.abs(log.commands.values).max(axis=1) <= astrobee.action_range()[1]).all()


def test_the_particle_flies_its_example_mission(tmp_path):
    runner.run(simulation(SimulationOptions(policy="particle", out=str(tmp_path))))
    assert metrics_of(tmp_path)["position_rmse_m"] < 0.005
    assert metrics_of(tmp_path)["duration_s"] > 10


def test_real_time_follows_the_wall_clock(tmp_path):
    started = time.monotonic()
    result = symtrack("fly", "hover", "--policy", "hummingbird", "--out", tmp_path, "--real-time")
    assert time.monotonic() - started > metrics_of(tmp_path)["duration_s"] > 3, result.stderr


def test_ctrl_c_leaves_a_readable_bag(tmp_path):
    arguments = ["fly", "figure_eight", "--policy", "crazyflie", "--out", tmp_path, "--real-time"]
    with subprocess.Popen([sys.executable, "-m", "symtrack_ros", *arguments]) as process:
        bag = tmp_path / "bag" / "bag.mcap"
        while process.poll() is None and not (bag.exists() and bag.stat().st_size > 300_000):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert symtrack("evaluate", tmp_path, "--out", tmp_path).returncode == 0
    assert 1 < metrics_of(tmp_path)["duration_s"] < 20
    assert metrics_of(tmp_path)["unfinished"]


def test_a_node_that_fails_ends_the_flight(tmp_path):
    flight = simulation(SimulationOptions(mission="hover", out=str(tmp_path)))
    flight.nodes[2].parameters["policy"] = "missing.onnx"
    with pytest.raises(SymtrackError, match="the controller failed"):
        runner.run(flight)


@pytest.mark.slow
def test_a_stalled_planner_delays_a_flight_and_a_stopped_simulator_fails_it(tmp_path):
    path = {"amplitude": [1, 1, 0], "cycles": [1, 2, 0], "period": 8, "laps": 100}
    mission = save(tmp_path / "long.yaml", {"lissajous": path})
    flight = simulation(SimulationOptions(mission=str(mission), out=str(tmp_path)))
    processes = {node.name: runner.start_node(flight, node, tmp_path) for node in flight.nodes}

    def wait_for_bag(size):
        bag = tmp_path / "bag" / "bag.mcap"
        while not (bag.exists() and bag.stat().st_size > size):
            assert processes["simulator"].poll() is None
            time.sleep(0.002)

    try:
        wait_for_bag(1e6)
        processes["planner"].send_signal(signal.SIGSTOP)
        time.sleep(2)
        processes["planner"].send_signal(signal.SIGCONT)
        wait_for_bag(3e6)
    finally:
        runner.end(list(processes.values()))
    with pytest.raises(SymtrackError, match="cut short"):
        flight.outcome({name: process.returncode for name, process in processes.items()})
    assert metrics_of(tmp_path)["position_max_m"] < 0.02


def test_a_simulation_gets_a_domain_of_its_own_on_this_machine(tmp_path, monkeypatch):
    users = {
        "ROS_DOMAIN_ID": "100",
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET",
        "ROS_STATIC_PEERS": "127.0.0.2",
    }
    for key, value in users.items():
        monkeypatch.setenv(key, value)
    options = SimulationOptions(mission="hover", out=str(tmp_path))
    first, second = (simulation(options).environment for _ in range(2))
    assert len({first["ROS_DOMAIN_ID"], second["ROS_DOMAIN_ID"], "100", "0"}) == 4
    assert first["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
    assert "ROS_STATIC_PEERS" not in first
    isolation.require_confinement(first)
    for change in (
        {"ROS_DOMAIN_ID": "0"},
        {"ROS_AUTOMATIC_DISCOVERY_RANGE": ""},
        {"ROS_STATIC_PEERS": "x"},
        {"FASTDDS_DEFAULT_PROFILES_FILE": "theirs.xml"},
    ):
        with pytest.raises(SymtrackError, match="real vehicle"):
            isolation.require_confinement(first | change)


QUIET = """
import os, resource
from rclpy.node import Node
from symtrack_ros.nodes import runtime

class Talking(Node):
    def __init__(self):
        super().__init__("talking")
        os.write(2, b"another warning\\n")
        import large

class Quiet(runtime.Process, Talking):
    finished = True

    def close(self, executor):
        shared = "/dev/shm/fast" in open("/proc/self/maps").read()
        print(resource.getrlimit(resource.RLIMIT_FSIZE), shared)

runtime.serve(Quiet)
"""


def test_a_node_has_no_shared_memory_and_nothing_else_suffers(tmp_path, monkeypatch):
    (tmp_path / "large.py").write_text(f"TEXT = '{'x' * 200_000}'")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    for _ in range(2):  # the second would load any bytecode that the first has left
        command = [sys.executable, "-c", QUIET]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.stdout == f"{resource.getrlimit(resource.RLIMIT_FSIZE)} False\n"
        assert result.stderr == "another warning\n"
    assert not list(tmp_path.glob("__pycache__/*"))


def test_the_simulator_will_not_start_in_the_default_domain():
    command = [sys.executable, "-m", "symtrack_ros.nodes.simulator"]
    environment = os.environ | {"ROS_DOMAIN_ID": "0"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert "real vehicle" in result.stderr
