"""Bags written with rosbags' own message classes, whose answers are known."""

import json
import re

import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from symtrack_ros.cli.main import main
from symtrack_ros.logs.evaluation import evaluate

STORE = get_typestore(Stores.ROS2_JAZZY)
EPOCH = 1_800_000_000


def make(kind, *fields):
    return STORE.types[kind.replace("/", "/msg/")](*fields)


def header(time):
    stamp = make("builtin_interfaces/Time", *divmod(EPOCH * 10**9 + round(time * 1e9), 10**9))
    return make("std_msgs/Header", stamp, "world")


def circle(time):
    """Position, attitude and world velocity, nose first."""
    position = np.array([np.cos(time), np.sin(time), 1.0])
    return position, Rotation.from_euler("z", time), np.array([-np.sin(time), np.cos(time), 0.0])


def twist(linear):
    vectors = (make("geometry_msgs/Vector3", *vector) for vector in (linear, [0, 0, 1]))
    return make("geometry_msgs/Twist", *vectors)


def odometry(time, late, offset):
    position, attitude, velocity = circle(time - late)
    point = make("geometry_msgs/Point", *(position + offset))
    pose = make("geometry_msgs/Pose", point, make("geometry_msgs/Quaternion", *attitude.as_quat()))
    pose = make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
    moving = make(
        "geometry_msgs/TwistWithCovariance", twist(attitude.inv().apply(velocity)), np.zeros(36)
    )
    return make("nav_msgs/Odometry", header(time), "base_link", pose, moving)


def reference(start):
    points = []
    for step in range(100):
        position, attitude, velocity = circle(start + step / 100)
        rotation = make("geometry_msgs/Quaternion", *attitude.as_quat(canonical=True))
        pose = make("geometry_msgs/Transform", make("geometry_msgs/Vector3", *position), rotation)
        after = make("builtin_interfaces/Duration", 0, step * 10**7)
        points.append(
            make(
                "trajectory_msgs/MultiDOFJointTrajectoryPoint", [pose], [twist(velocity)], [], after
            )
        )
    return make("trajectory_msgs/MultiDOFJointTrajectory", header(start), ["base_link"], points)


def write_bag(
    path, late=0.0, offset=(0, 0, 0), namespaces=("",), channel="rotor_1", topic="reference"
):
    times, empty = np.arange(1.003, 9, 0.02), np.zeros(0)
    streams = {
        "odometry": [odometry(time, late, offset) for time in times],
        topic: [reference(start) for start in range(10)],
        "command": [
            make("sensor_msgs/JointState", header(t), [channel], empty, empty, np.ones(1))
            for t in times
        ],
    }
    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        for namespace in namespaces:
            for name, messages in streams.items():
                kind = messages[0].__msgtype__
                connection = writer.add_connection(f"{namespace}/{name}", kind, typestore=STORE)
                for index, message in enumerate(messages):
                    writer.write(connection, index, STORE.serialize_cdr(message, kind))
    return path


def test_a_known_offset(tmp_path):
    bag = write_bag(tmp_path / "bag", offset=(0, 0, 0.03))
    assert main(["evaluate", str(bag), "--out", str(tmp_path / "out")]) == 0
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert metrics["position_rmse_m"] == pytest.approx(0.03, abs=1e-5)
    for key in "delay_s", "velocity_max_m_s", "attitude_max_rad", "rate_max_rad_s":
        assert metrics[key] == pytest.approx(0, abs=1e-4)


def test_a_known_delay_from_a_bare_mcap_file(tmp_path):
    metrics = evaluate(write_bag(tmp_path / "bag", late=0.123) / "bag.mcap", tmp_path)
    assert metrics["delay_s"] == pytest.approx(0.123, abs=1e-3)
    assert metrics["position_rmse_m"] == pytest.approx(2 * np.sin(0.123 / 2), abs=1e-4)
    assert metrics["yaw_rmse_rad"] == pytest.approx(0.123, abs=1e-4)


def test_the_report_is_self_contained_and_names_stay_text(tmp_path):
    hostile = "</script><img src=x onerror=alert(1)>"
    evaluate(write_bag(tmp_path / "a<b>&", channel=hostile), tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<img src=x" not in page
    assert "a&lt;b&gt;&amp;" in page
    assert not re.search(r"<(script|link)[^>]* (src|href)=", page)
    assert "scatter3d" in page


def test_logs_that_cannot_be_scored_get_one_message(tmp_path, refused):
    def message(log, *more):
        return refused("evaluate", log, "--out", tmp_path / "out", *more)

    two = write_bag(tmp_path / "two", namespaces=("/a", "/b"))
    assert "--namespace from /a/, /b/" in message(two)
    assert "/goal (trajectory_msgs" in message(write_bag(tmp_path / "other", topic="goal"))
    assert "does not exist" in message(tmp_path / "nothing")
    assert "not a bag" in message(tmp_path)
    (tmp_path / "cut.mcap").write_bytes((two / "two.mcap").read_bytes()[:5000])
    assert "damaged" in message(tmp_path / "cut.mcap")
    assert not (tmp_path / "out").exists()
    assert evaluate(two, tmp_path / "out", "b")["samples"] == 400
