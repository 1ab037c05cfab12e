"""`--limit` fails a log that was cut, or whose mission did not finish."""

import json

import logbook
import numpy as np
import pytest
from logbook import EPOCH, STORE, TIMES, flight, in_order, make, write_mcap, write_ulog

from symtrack_ros.cli.main import main
from symtrack_ros.logs import topics
from symtrack_ros.logs.reading import read_log

ROWS = in_order(flight())


def setup(node, **parameters):
    text = make("std_msgs/String", json.dumps({"node": node, "parameters": parameters}))
    return "/setup", topics.TEXT, 0, bytes(STORE.serialize_cdr(text, topics.TEXT))


def planner(time, duration, elapsed=None):
    message = logbook.status(time, "")
    told = {"duration s": duration} | ({} if elapsed is None else {"elapsed s": elapsed})
    message.status[0].values = [
        make("diagnostic_msgs/KeyValue", k, str(x)) for k, x in told.items()
    ]
    return message


def shortfall(tmp_path, *extra):
    rows = sorted([*ROWS, *extra], key=lambda row: row[2])
    return read_log(write_mcap(tmp_path / "a.mcap", rows)).unfinished


def test_a_simulation_that_was_stopped(tmp_path):
    def stopped(duration):
        return shortfall(tmp_path, setup("simulator", duration=EPOCH + duration))

    assert (stopped(9.0), "was stopped" in stopped(38.0)) == ("", True)


@pytest.mark.parametrize(
    ("mission", "reports", "landing", "expected"),
    [
        ("tour", [(1, 4), (3, 4, 1), (5, 4, 3)], 6.1, ""),
        ("tour", [(1, 4), (3, 4, 1), (5, 4, 3), (6, 4)], 5.2, "flown for 3.2 s of 4.0 s"),
        ("tour", [(1, 38), (3, 38, 1)], 99, "flown for 7.0 s of 38.0 s"),
        ("tour", [(1, 38), (3, 38)], 2.5, "flown for 0.5 s of 38.0 s"),
        ("tour", [(3, 38, 1), (5, 1, 0.5), (6, 1, 1.5)], 8, "replaced after 2.5 s of 38.0 s"),
        ("", [(3, 38, 1), (5, 1, 0.5), (6, 1, 1.5)], 8, ""),
        ("hold", [(1, 10), (3, 10)], 2.5, ""),
    ],
    ids=["whole", "landed", "ends", "at once", "stopped", "goals", "first flight"],
)
def test_a_supervised_mission(tmp_path, mission, reports, landing, expected):
    states = (0, "hold"), (2, "track"), (landing, "land")
    told = {
        "/supervisor/status": [logbook.status(*each) for each in states],
        "/diagnostics": [planner(*each) for each in reports],
    }
    found = shortfall(tmp_path, setup("planner", mission=mission), *in_order(told))
    assert found.endswith(expected)
    assert bool(found) == bool(expected)


def test_a_reference_that_outlasts_the_odometry(tmp_path):
    more = in_order({"/reference": [logbook.reference(start) for start in (10, 11)]})
    assert shortfall(tmp_path) == ""
    assert "goes on for 3.0 s" in shortfall(tmp_path, *more)


@pytest.mark.parametrize(
    ("kept", "status", "said"),
    [
        (slice(None), 0, "Position RMSE"),
        (slice(-4000), 3, "a part of the log is lost; --limit cut_short=1"),
        (slice(2500), 3, "the mission did not finish; --limit unfinished=1"),
    ],
    ids=["whole", "torn", "stopped"],
)
def test_limits_and_their_advice(tmp_path, capsys, kept, status, said):
    times = np.arange(0, 8, 0.02)
    x = np.interp(times, [1, 5], [0, 2])
    rows = (f"{t:05.2f},{p:.2f},0,1,{p:.2f},0,1\n" for t, p in zip(times, x, strict=True))
    text = ("t,x,y,z,ref_x,ref_y,ref_z\n" + "".join(rows))[kept]
    if "finish" in said:
        text = text[: text.rindex("\n") + 1]
    (tmp_path / "a.csv").write_text(text)
    command = ["evaluate", str(tmp_path / "a.csv"), "--out", str(tmp_path / "out")]
    assert main([*command, "--limit", "position_rmse_m=0.01"]) == status
    assert said in capsys.readouterr().out
    if status:
        assert main([*command, "--limit", "cut_short=1", "--limit", "unfinished=1"]) == 0


@pytest.mark.parametrize(
    ("landed", "failsafe", "expected"),
    [
        (TIMES > 8, TIMES > 8.5, ""),
        (TIMES < 2, TIMES < 0, "ends in"),
        (TIMES > 8, TIMES > 5, "failsafe"),
    ],
    ids=["whole", "in the air", "failsafe"],
)
def test_a_ulog(tmp_path, landed, failsafe, expected):
    motion = dict.fromkeys(["x", "y", "z", "vx", "vy", "vz"], -np.ones(len(TIMES)))
    fields = {
        "vehicle_local_position": motion,
        "vehicle_local_position_setpoint": motion,
        "vehicle_land_detected": {"landed": landed},
        "vehicle_status": {"failsafe": failsafe},
    }
    path = write_ulog(tmp_path / "a.ulg", {name: (TIMES, each) for name, each in fields.items()})
    found = read_log(path).unfinished
    assert (expected in found, bool(found)) == (True, bool(expected))
