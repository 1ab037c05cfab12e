"""Bags whose stamps are missing, frozen or from another clock, and healthy ones with latency.

The vehicle flies a circle at 1 m/s, always 50 mm above its reference, so each millisecond of
wrong timing shows in the error.
"""

import functools
import struct

import logbook
import numpy as np
import pytest
from logbook import EPOCH, STORE, make, write_mcap

from symtrack_ros.errors import SymtrackError
from symtrack_ros.logs import topics
from symtrack_ros.logs.metrics import tracking_errors
from symtrack_ros.logs.reading import read_log

FLOWN, WISHED = np.arange(0, 8, 0.04), np.arange(0, 8.01, 0.05)
STARTS = np.arange(0, 8, 0.25)  # of trajectories that a planner streams


@functools.cache
def pose(time, height):
    return bytes(STORE.serialize_cdr(logbook.pose(time, offset=(0, 0, height)), topics.POSE))


@functools.cache
def trajectory(start, count, first_offset):
    points = []
    for step in range(count):
        time = start + step / 20
        place = make("geometry_msgs/Vector3", np.cos(time), np.sin(time), 1)
        transform = make(
            "geometry_msgs/Transform", place, make("geometry_msgs/Quaternion", 0, 0, 0, 1)
        )
        after = make("builtin_interfaces/Duration", *nanoseconds(first_offset + step / 20))
        points.append(
            make("trajectory_msgs/MultiDOFJointTrajectoryPoint", [transform], [], [], after)
        )
    message = make("trajectory_msgs/MultiDOFJointTrajectory", logbook.header(0), ["body"], points)
    return bytes(STORE.serialize_cdr(message, topics.TRAJECTORY))


def nanoseconds(seconds):
    return divmod(round(seconds * 1e9), 10**9)


def rows(topic, kind, messages, times, stamp, arrival):
    """`stamp` and `arrival` are functions of the true times."""
    stamps, arrivals = stamp(times) + 0 * times, np.maximum.accumulate(arrival(times))
    return [
        (topic, kind, round(1e9 * r), data[:4] + struct.pack("<iI", *nanoseconds(s)) + data[12:])
        for data, s, r in zip(messages, stamps, arrivals, strict=True)
    ]


def wall(t):
    return EPOCH + t


def odometry(stamp=wall, arrival=wall, times=FLOWN):
    return rows("/pose", topics.POSE, [pose(t, 0.05) for t in times], times, stamp, arrival)


def setpoints(stamp=wall, arrival=wall):
    return rows("/setpoint", topics.POSE, [pose(t, 0) for t in WISHED], WISHED, stamp, arrival)


def trajectories(starts, count, stamp=wall, arrival=wall, from_start=False):
    messages = [trajectory(t, count, t if from_start else 0) for t in starts]
    return rows("/plan", topics.TRAJECTORY, messages, np.array(starts, float), stamp, arrival)


def read(tmp_path, *streams):
    merged = sorted((row for stream in streams for row in stream), key=lambda row: row[2])
    return read_log(write_mcap(tmp_path / "a.mcap", merged))


def require_50_mm(log, tolerance=1e-3, share=0.97):
    errors = tracking_errors(log).sizes["position"]
    assert np.isfinite(errors).sum() >= share * len(FLOWN)
    np.testing.assert_allclose(errors[np.isfinite(errors)], 0.05, atol=tolerance)
    assert np.ptp(log.state.times) == pytest.approx(8, abs=0.1)


def timing_notes(log):
    return [note for note in log.notes if " is /" not in note]


def late(least, jitter, clock=wall):
    return lambda t: clock(t) + least + np.random.default_rng(1).exponential(jitter, len(t))


def zero(t):
    return 0.0


FAULTS = {
    "zero": zero,
    "constant": lambda t: EPOCH - 50.0,
    "zero at first": lambda t: np.where(t < 3, 0, wall(t)),
    "zero now and then": lambda t: np.where(np.arange(len(t)) % 7 == 3, 0, wall(t)),
    "frozen for good": lambda t: wall(np.minimum(t, 3)),
    "frozen for a while": lambda t: wall(np.where((t > 3) & (t < 5), 3, t)),
    "ahead": lambda t: wall(t) + 0.4,
    "a little ahead": lambda t: wall(t) + 0.1,
    "behind": lambda t: wall(t) - 0.4,
    "since boot": lambda t: t + 300,
    "set forward": lambda t: wall(t) + 2.0 * (t > 5),
    "set back": lambda t: wall(t) - 2.0 * (t > 3),
    "set back a little": lambda t: wall(t) - 0.15 * (t > 4),
    "synchronised late": lambda t: np.where(t < 2, t + 30, wall(t)),
    "one wild": lambda t: wall(t) + 3.0 * (np.arange(len(t)) == 60),
    "a few stale": lambda t: wall(t) - 1.0 * (np.abs(t - 4) < 0.06),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("topic", ["/pose", "/setpoint"])
def test_wrong_stamps_of_either_topic(tmp_path, topic, fault):
    flown, wished = (FAULTS[fault] if name == topic else wall for name in ("/pose", "/setpoint"))
    log = read(tmp_path, odometry(flown), setpoints(wished))
    require_50_mm(log)
    assert topic in timing_notes(log)[0]


@pytest.mark.parametrize("fault", ["since boot", "set forward", "set back", "synchronised late"])
def test_a_clock_that_both_topics_share(tmp_path, fault):
    stamp = FAULTS[fault]
    require_50_mm(read(tmp_path, odometry(stamp, late(0.02, 0.003)), setpoints(stamp)), 0.005)


@pytest.mark.parametrize("speed", [0.3, 1.1, 4])
@pytest.mark.parametrize("stamped_by", ["simulation", "wall", "nothing"])
def test_a_simulation_that_runs_at_another_rate_and_pauses(tmp_path, speed, stamped_by):
    def simulated(t):
        return 20 + t

    def recorded(t):
        return wall(t / speed + 3.0 * (t > 4.001))

    stamp = {"simulation": simulated, "wall": recorded, "nothing": zero}[stamped_by]
    log = read(tmp_path, odometry(simulated, recorded), setpoints(stamp, recorded))
    require_50_mm(log, 0.002)
    assert bool(timing_notes(log)) == (stamped_by != "simulation")


def stalled(t):
    return wall(np.where((t > 3) & (t < 4.5), 4.5, t))


@pytest.mark.parametrize(
    ("flown", "wished"),
    [
        (late(0.03, 0.02), late(0.002, 0.002)),
        (late(0.15, 0.05), wall),
        (stalled, wall),
        (wall, stalled),
        (late(0.01, 0.005, lambda t: wall(t) - 40), late(0.0, 0.005, lambda t: wall(t) - 40)),
        (lambda t: wall(np.floor(10 * t) / 10), lambda t: wall(np.floor(10 * t) / 10)),
        (lambda t: wall(t / 1000), lambda t: wall(1 + t / 1000)),
        (lambda t: 0 * t, lambda t: 0 * t),
    ],
    ids=["wifi", "slow", "stall", "other stall", "recorder", "coarse", "converted", "no arrivals"],
)
def test_healthy_stamps_are_kept_however_the_messages_arrive(tmp_path, flown, wished):
    log = read(tmp_path, odometry(arrival=flown), setpoints(arrival=wished))
    np.testing.assert_allclose(log.state.times, wall(FLOWN), rtol=0, atol=1e-6)
    np.testing.assert_allclose(log.reference.times, wall(WISHED), rtol=0, atol=1e-6)


@pytest.mark.parametrize("backlog", [0.2, 2])
def test_a_recorder_that_falls_behind_changes_nothing(tmp_path, backlog):
    def behind(t):
        return wall(t + backlog * t / 8)

    for reference in setpoints(arrival=behind), trajectories(STARTS, 10, arrival=behind):
        log = read(tmp_path, odometry(arrival=behind), reference)
        require_50_mm(log)
        assert timing_notes(log) == []


def test_messages_that_were_lost_are_a_gap_and_no_step(tmp_path):
    kept = FLOWN[(FLOWN < 3.2) | (FLOWN > 4.4)]
    log = read(tmp_path, odometry(arrival=stalled, times=kept), setpoints())
    np.testing.assert_allclose(log.state.times, wall(kept), rtol=0, atol=1e-6)


@pytest.mark.parametrize("stamp", [zero, wall, lambda t: EPOCH], ids=["zero", "now", "start"])
@pytest.mark.parametrize(
    ("starts", "count"), [(WISHED, 1), (STARTS, 10)], ids=["points", "windows"]
)
def test_time_from_start_that_counts_through_the_messages(tmp_path, starts, count, stamp):
    require_50_mm(read(tmp_path, odometry(), trajectories(starts, count, stamp, from_start=True)))


@pytest.mark.parametrize("fault", ["zero", "constant", "ahead", "behind", "since boot", "set back"])
@pytest.mark.parametrize(("starts", "count"), [([0], 161), (STARTS, 10)], ids=["whole", "pieces"])
@pytest.mark.parametrize("topic", ["/pose", "/plan"])
def test_wrong_stamps_beside_trajectories(tmp_path, topic, starts, count, fault):
    flown, wished = (FAULTS[fault] if name == topic else wall for name in ("/pose", "/plan"))
    require_50_mm(read(tmp_path, odometry(flown), trajectories(starts, count, wished)))


@pytest.mark.parametrize("fault", ["since boot", "behind", "set back"])
def test_trajectories_that_are_sent_ahead_on_the_odometrys_clock(tmp_path, fault):
    """As our planner sends them. Their stamps equal their arrivals if that clock is behind."""

    def stamp(t):
        return FAULTS[fault](t - 0.4) + 0.4

    plans = trajectories(STARTS, 5, stamp, lambda t: wall(t - 0.4))
    require_50_mm(read(tmp_path, odometry(FAULTS[fault]), plans))


@pytest.mark.parametrize("lead", [-2, 1])
def test_a_vehicle_that_is_late_is_not_excused(tmp_path, lead):
    plan = trajectories([0.3], 161, arrival=lambda t: wall(t - lead))
    flown = odometry(lambda t: wall(t + 0.3), lambda t: wall(t + 0.3))
    errors = tracking_errors(read(tmp_path, flown, plan)).sizes["position"]
    np.testing.assert_allclose(errors, np.hypot(0.05, 2 * np.sin(0.15)), atol=1e-3)


def test_commands_without_stamps(tmp_path):
    data = [bytes(STORE.serialize_cdr(logbook.command(0, t), topics.JOINTS)) for t in FLOWN]
    commands = rows("/command", topics.JOINTS, data, FLOWN, FAULTS["frozen for good"], wall)
    log = read(tmp_path, odometry(FAULTS["since boot"]), setpoints(), commands)
    np.testing.assert_allclose(log.commands.times, log.state.times, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("starts", "cause"), [([0, 3, 6], "under twice a second"), ([0, 0.1, 0.2, 4, 4.1], "bursts")]
)
def test_waypoints_that_are_held_are_no_reference(tmp_path, starts, cause):
    with pytest.raises(SymtrackError, match=f"{cause}, so it has goals"):
        read(tmp_path, odometry(), trajectories(starts, 1))
