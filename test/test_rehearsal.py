"""Rehearsals with real nodes in real time. They run after the other tests, on a quiet machine."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader
from support import documented, save, symtrack

from symtrack_ros.errors import SymtrackError
from symtrack_ros.logs.reading import read_log
from symtrack_ros.logs.replay import replay
from symtrack_ros.nodes.graphs import hardware, runner
from symtrack_ros.nodes.graphs.graph import NodeSpec
from symtrack_ros.nodes.graphs.simulation import SimulationOptions, simulation

real_time = pytest.mark.real_time


def fate(out):
    return json.loads((out / "rehearsal.json").read_text())


def together(job, cases):
    with ThreadPoolExecutor(len(cases)) as pool:
        return list(pool.map(job, cases))


@real_time
def test_each_autopilot_from_the_ground_and_back(tmp_path):
    eight = save(tmp_path / "eight.yaml", {"figure_eight": {"period": 5.5}})
    nudge = save(tmp_path / "nudge.yaml", {"waypoints": [[0, 0, -1], [0.03, 0, -1]]})

    def rehearse(case):
        autopilot, yaw = case
        mission, policy = (
            (nudge, "astrobee") if autopilot == "wrench" else (eight, "crazyflie-rates")
        )
        out, options = tmp_path / autopilot, ["--autopilot", autopilot, "--yaw", yaw]
        result = symtrack("fly", mission, "--policy", policy, "--out", out, *options)
        assert result.returncode == 0, result.stderr
        metrics = json.loads((out / "metrics.json").read_text())
        assert metrics["position_rmse_m"] < 0.02
        assert autopilot == "wrench" or metrics["phases"]["takeoff"]["position_max_m"] < 0.2
        assert fate(out)["touchdown_speed_m_s"] < 0.5
        assert (fate(out)["invalid_commands"], fate(out)["autopilot_failsafe"]) == (0, False)
        assert (fate(out)["faults"], fate(out)["policy_fault"]) == ("", "")

    # Two multirotors at once would take both cores, and make a policy late.
    together(rehearse, [("px4", 3.14), ("wrench", 0)])
    rehearse(("ardupilot", 1.57))
    rehearse(("crazyflie", 0))
    for name in "px4", "ardupilot", "crazyflie":
        assert np.median(replay(tmp_path / name).shares()) < 1e-4


def in_flight(tmp_path, name, interfere):
    """Do something to the nodes' processes, two seconds into a mission."""
    out, circle = tmp_path / name, {"circle": {"radius": 0.4, "period": 4, "center": [0, 0, 0.6]}}
    options = {"policy": "crazyflie-rates", "autopilot": "px4", "out": str(out)}
    flight = simulation(
        SimulationOptions(mission=str(save(tmp_path / f"{name}.yaml", circle)), **options)
    )
    flight.environment["ROS_LOG_DIR"] = str(out / "log")
    processes = {node.name: runner.start_node(flight, node, out) for node in flight.nodes}
    try:
        while not any(": track" in log.read_text() for log in (out / "log").glob("*.log")):
            assert processes["standin"].poll() is None
            time.sleep(0.05)
        time.sleep(2)
        assert "/dev/shm/fast" not in Path(f"/proc/{processes['supervisor'].pid}/maps").read_text()
        interfere(processes)
        assert processes["standin"].wait(120) == 0
    finally:
        runner.end(list(processes.values()))
    assert (fate(out)["landed"], fate(out)["crashed"], fate(out)["invalid_commands"]) == (
        True,
        False,
        0,
    )
    return fate(out)


@real_time
@pytest.mark.slow
def test_each_node_is_killed_in_mid_flight(tmp_path):
    def without(name):
        def kill(processes):
            processes[name].kill()
            killed_at[name] = time.time()

        return in_flight(tmp_path, name, kill)

    killed_at = {}
    controller, planner = together(without, ["controller", "planner"])
    assert (controller["mission_done"], controller["policy_fault"]) == (
        True,
        "the policy is late or silent",
    )
    assert (planner["faults"], planner["autopilot_failsafe"]) == ("the planner stopped", False)
    recorder, supervisor = together(without, ["recorder", "supervisor"])
    assert (recorder["mission_done"], recorder["faults"]) == (True, "")
    assert supervisor["autopilot_failsafe"]
    log = read_log(tmp_path / "recorder")
    assert (log.cut_short, "policy" in log.setup["controller"]) == (True, True)
    assert 0 < killed_at["recorder"] - log.state.times[-1] < 1


@real_time
def test_ctrl_c_or_ctrl_z_lands_and_the_bag_has_the_landing(tmp_path):
    def interrupt(processes):
        for process in [*processes.values()] * 2:  # as ros2 launch passes it on, and again
            process.send_signal(signal.SIGINT)

    def suspend(processes):
        others = [processes[name] for name in ("planner", "controller", "recorder")]
        for process in others:  # in sessions of their own, they would ignore SIGTSTP
            process.send_signal(signal.SIGSTOP)
        processes["supervisor"].send_signal(signal.SIGTSTP)
        assert processes["supervisor"].wait(60) == 0
        for process in others:
            process.send_signal(signal.SIGCONT)

    cases = {"interrupted": interrupt, "suspended": suspend}
    for ending in together(lambda case: in_flight(tmp_path, *case), cases.items()):
        assert (ending["mission_done"], ending["autopilot_failsafe"]) == (False, False)
        assert ending["touchdown_speed_m_s"] < 0.5
    with (tmp_path / "interrupted/bag/bag.mcap").open("rb") as file:
        *_, (_, _, last) = make_reader(file).iter_messages(["/supervisor/status"])
    assert b"disarmed" in last.data


@real_time
def test_preflight_against_stand_ins(tmp_path):
    def check(autopilot):
        options = SimulationOptions(
            policy="crazyflie-rates", autopilot=autopilot, out=str(tmp_path / autopilot)
        )
        flight = simulation(options)
        given, folder = flight.nodes[0].parameters | {"operate": False}, tmp_path / autopilot
        processes = [runner.start_node(flight, NodeSpec("standin", given), folder)]
        chosen = {"autopilot": autopilot, "link": given["link"], "policy": "crazyflie-rates"}
        arguments = documented("hardware.md#2-check-with-the-propellers-off", **chosen)[1:]
        if autopilot == "crazyflie":
            arguments += [
                "--crazyswarm",
                "cpp",
                "--full-thrust",
                given["full_thrust"],
                "--configure",
            ]

        def run(*more):
            quiet = {"env": flight.environment, "stdin": subprocess.DEVNULL}
            return symtrack(*arguments, *more, **quiet)

        try:
            result = run()
            assert result.returncode == 0, result.stdout + result.stderr
            if autopilot == "px4":
                return run("--system-id", "7")
            processes.append(runner.start_node(flight, flight.nodes[1], folder))
            time.sleep(2)
            return run()
        finally:
            runner.end(processes)

    px4, crazyflie = together(check, ["px4", "crazyflie"])
    assert (px4.returncode, crazyflie.returncode) == (1, 1)
    assert "FAIL link: nothing from system 7" in px4.stdout
    assert "FAIL publishers of /cf1/cmd_vel_legacy: preflight, supervisor. Stop" in crazyflie.stdout


def launch(tmp_path, **keys):
    keys = {"autopilot": "px4", "link": "udpin:127.0.0.1:14540", "policy": "crazyflie-rates"} | keys
    return hardware.hardware(hardware.HardwareOptions(bag=str(tmp_path / "bag"), **keys))


def test_the_hardware_graph_records_and_fences_and_holds_no_operator(tmp_path):
    nodes = dict(launch(tmp_path, mission="figure_eight").nodes)
    assert list(nodes) == ["supervisor", "planner", "controller", "recorder"]
    assert (nodes["supervisor"]["fence_min"], nodes["supervisor"]["fence_max"]) == (
        [-2, -1.5, -1],
        [2, 1.5, 2],
    )
    assert (nodes["planner"]["autostart"], nodes["planner"]["supervised"]) == (False, True)
    assert nodes["controller"]["yaw_gain"] == nodes["supervisor"]["yaw_gain"] > 0
    assert nodes["controller"]["repair_twist"] is False
    assert dict(launch(tmp_path, mission="sortie").nodes)["supervisor"]["fence_max"] == [2.25] * 3


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"policy": "crazyflie"}, "--action rates"),
        ({"policy": "astrobee"}, "is for multirotors"),
        ({"vehicle": "hummingbird"}, "another vehicle"),
        ({"link": ""}, "give autopilot, link and policy"),
        ({"odometry": "/mocap"}, "declare the odometry's twist"),
        ({"autopilot": "crazyflie", "link": "/cf1"}, "declare crazyswarm"),
        ({"autopilot": "crazyflie"}, "must be ROS names"),
        ({"autopilot": "wrench", "link": "/wrench", "pose": "/pose"}, "is for free flyers"),
        ({"fence_min": (0, 0, 1)}, "fence_min must be below"),
    ],
)
def test_what_cannot_be_flown_is_refused_before_any_node_starts(tmp_path, keys, cause):
    with pytest.raises(SymtrackError, match=cause):
        launch(tmp_path, **keys)


def test_a_policy_of_rotor_thrusts_is_not_rehearsed(tmp_path, refused):
    options = "--policy", "crazyflie", "--autopilot", "crazyflie", "--out", tmp_path
    assert "--action rates" in refused("fly", "hover", *options)


def test_a_stand_in_will_not_start_in_the_default_domain():
    command = [sys.executable, "-m", "symtrack_ros.nodes.standin"]
    result = subprocess.run(
        command, env=os.environ | {"ROS_DOMAIN_ID": "0"}, capture_output=True, text=True, timeout=60
    )
    assert (result.returncode, "real vehicle" in result.stderr) == (1, True)
