"""Logs of a circle whose answers are known, from writers that share nothing with our readers."""

import functools
import struct

import numpy as np
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

STORE = get_typestore(Stores.ROS2_JAZZY)
EPOCH = 1_800_000_000
TIMES = np.arange(1.003, 9, 0.02)


def make(kind, *fields):
    return STORE.types[kind.replace("/", "/msg/")](*fields)


def header(time, frame="world"):
    stamp = make("builtin_interfaces/Time", *divmod(EPOCH * 10**9 + round(time * 1e9), 10**9))
    return make("std_msgs/Header", stamp, frame)


def circle(time):
    """Position, attitude and world velocity, nose first."""
    position = np.array([np.cos(time), np.sin(time), 1.0])
    return position, Rotation.from_euler("z", time), np.array([-np.sin(time), np.cos(time), 0.0])


def twist(linear):
    vectors = (make("geometry_msgs/Vector3", *vector) for vector in (linear, [0, 0, 1]))
    return make("geometry_msgs/Twist", *vectors)


def pose(time, late=0.0, offset=(0, 0, 0)):
    position, attitude, _ = circle(time - late)
    point = make("geometry_msgs/Point", *(position + offset))
    rotation = make("geometry_msgs/Quaternion", *attitude.as_quat(canonical=True))
    return make(
        "geometry_msgs/PoseStamped", header(time), make("geometry_msgs/Pose", point, rotation)
    )


def odometry(time, late=0.0, offset=(0, 0, 0), world_twist=False):
    _, attitude, velocity = circle(time - late)
    place = make("geometry_msgs/PoseWithCovariance", pose(time, late, offset).pose, np.zeros(36))
    linear = velocity if world_twist else attitude.inv().apply(velocity)
    moving = make("geometry_msgs/TwistWithCovariance", twist(linear), np.zeros(36))
    return make("nav_msgs/Odometry", header(time), "base_link", place, moving)


@functools.cache
def reference(start, height=0.0):
    points = []
    for step in range(100):
        position, attitude, velocity = circle(start + step / 100)
        rotation = make("geometry_msgs/Quaternion", *attitude.as_quat(canonical=True))
        place = make("geometry_msgs/Vector3", *(position + np.array([0, 0, height])))
        parts = [make("geometry_msgs/Transform", place, rotation)], [twist(velocity)], []
        after = make("builtin_interfaces/Duration", 0, step * 10**7)
        points.append(make("trajectory_msgs/MultiDOFJointTrajectoryPoint", *parts, after))
    return make("trajectory_msgs/MultiDOFJointTrajectory", header(start), ["base_link"], points)


def command(time, effort=1.0, channel="rotor_1"):
    empty = np.zeros(0)
    return make("sensor_msgs/JointState", header(time), [channel], empty, empty, np.full(1, effort))


def status(time, state, summary=""):
    values = [make("diagnostic_msgs/KeyValue", "state", state)]
    one = make("diagnostic_msgs/DiagnosticStatus", 0, "supervisor", summary or state, "", values)
    return make("diagnostic_msgs/DiagnosticArray", header(time), [one])


def flight(namespace="", **errors):
    return {
        f"{namespace}/odometry": [odometry(time, **errors) for time in TIMES],
        f"{namespace}/reference": [reference(start) for start in range(10)],
        f"{namespace}/command": [command(time) for time in TIMES],
    }


def in_order(streams, little_endian=True):
    """Topic, type, ns and bytes."""
    rows = [
        (topic, m.__msgtype__, m.header.stamp.sec * 10**9 + m.header.stamp.nanosec, m)
        for topic, messages in streams.items()
        for m in messages
    ]
    return [
        (*row[:3], bytes(STORE.serialize_cdr(row[3], row[1], little_endian=little_endian)))
        for row in sorted(rows, key=lambda row: row[2])
    ]


def write_bag(path, streams, plugin=StoragePlugin.MCAP, compression=None):
    writer, connections = Writer(path, version=8, storage_plugin=plugin), {}
    if compression:
        writer.set_compression(*compression)
    with writer:
        for topic, kind, time, data in in_order(streams) if isinstance(streams, dict) else streams:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=STORE)
            writer.write(connections[topic], time, data)
    return path


def write_mcap(path, rows, compression="NONE", **options):
    """By Foxglove's own writer."""
    with path.open("wb") as file:
        writer = McapWriter(file, compression=CompressionType[compression], **options)
        writer.start("ros2")
        channels = {}
        for topic, kind, time, data in rows:
            if topic not in channels:
                schema = writer.register_schema(kind, "ros2msg", b"")
                channels[topic] = writer.register_channel(topic, "cdr", schema)
            writer.add_message(channels[topic], time, data, time)
        writer.finish()
    return path


def write_ulog(path, topics, parameters=()):
    """By PX4's description of the format. `topics` has each one's float fields, by name."""

    def record(kind, body):
        return struct.pack("<HB", len(body), ord(kind)) + body

    definitions, data = b"", []
    for key, (name, (times, fields)) in enumerate(topics.items()):
        arrays = {field: np.reshape(x, (len(times), -1)) for field, x in fields.items()}
        sizes = {field: f"[{x.shape[1]}]" * (x.shape[1] > 1) for field, x in arrays.items()}
        layout = "".join(f"float{size} {field};" for field, size in sizes.items())
        definitions += record("F", f"{name}:uint64_t timestamp;{layout}".encode())
        data.append((-1, record("A", struct.pack("<BH", 0, key) + name.encode())))
        for time, row in zip(times, np.hstack(list(arrays.values())).astype("<f4"), strict=True):
            data.append(
                (time, record("D", struct.pack("<HQ", key, round(1e6 * time)) + row.tobytes()))
            )
    for name, value in dict(parameters).items():
        text = f"float {name}".encode()
        definitions += record("P", bytes([len(text)]) + text + struct.pack("<f", value))
    body = b"".join(each for _, each in sorted(data, key=lambda pair: pair[0]))
    path.write_bytes(b"ULog\x01\x12\x35\x01" + bytes(8) + definitions + body)
    return path
