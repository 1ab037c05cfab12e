"""Writes and reads rosbag2 bags, without ROS."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from symtrack_ros.errors import SymtrackError
from symtrack_ros.logs import wire

_TYPES = {
    wire.ODOMETRY: "nav_msgs/msg/Odometry",
    wire.REFERENCE: "trajectory_msgs/msg/MultiDOFJointTrajectory",
    wire.COMMAND: "sensor_msgs/msg/JointState",
    wire.SENT_COMMAND: "sensor_msgs/msg/JointState",
    wire.SUPERVISOR_STATUS: "diagnostic_msgs/msg/DiagnosticArray",
}


class BagWriter:
    """One MCAP file and its metadata, in a new folder. `topics` maps names to message types."""

    def __init__(self, path: Path, topics: Mapping[str, str]) -> None:
        if path.exists():
            raise SymtrackError(f"{path} exists already, and a bag is never overwritten")
        types = get_typestore(Stores.ROS2_JAZZY)
        self._writer = Writer(path, version=8, storage_plugin=StoragePlugin.MCAP)
        self._writer.open()
        self._writer.set_custom_data("symtrack_format_version", "1")
        self._connections = {
            topic: self._writer.add_connection(topic, name, typestore=types)
            for topic, name in topics.items()
        }

    def write(self, topic: str, nanoseconds: int, serialized: bytes) -> None:
        self._writer.write(self._connections[topic], nanoseconds, serialized)

    def close(self) -> None:
        self._writer.close()


class Series(NamedTuple):
    times: NDArray[np.float64]  # s, increasing, from the messages' own stamps
    values: NDArray[np.float64]  # (columns, times)


class FlightLog(NamedTuple):
    name: str
    state: Series  # `STATE_COLUMNS`
    reference: Series  # `STATE_COLUMNS`
    commands: Series
    channels: list[str]


def read_bag(path: Path, namespace: str | None = None) -> FlightLog:
    """`namespace` chooses a vehicle where the bag holds several."""
    if (path / "bag").is_dir():  # the folder that `symtrack fly` wrote
        path = path / "bag"
    if not path.exists():
        raise SymtrackError(f"{path} does not exist")
    if path.suffix not in (".mcap", ".db3") and not (path / "metadata.yaml").is_file():
        raise SymtrackError(f"{path} is not a bag: give a folder with a metadata.yaml, or an .mcap")
    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_JAZZY)) as reader:
            return _read(reader, path, _choose_prefix(reader, path, namespace))
    except SymtrackError:
        raise
    except Exception as error:  # damage surfaces as whichever error the parser meets first
        raise SymtrackError(f"{path} is damaged: {error}") from None


def _choose_prefix(reader: AnyReader, path: Path, namespace: str | None) -> str:
    held = {(c.topic, c.msgtype) for c in reader.connections if c.msgcount}
    prefixes = {
        prefix
        for prefix in {topic.rpartition("/")[0] + "/" for topic, _ in held}
        if all((prefix + name, _TYPES[name]) in held for name in (wire.ODOMETRY, wire.REFERENCE))
        and (namespace is None or prefix.strip("/") == namespace.strip("/"))
    }
    if len(prefixes) > 1:
        raise SymtrackError(
            f"{path} holds several vehicles: choose --namespace from {', '.join(sorted(prefixes))}"
        )
    if not prefixes:
        topics = ", ".join(f"{topic} ({name})" for topic, name in sorted(held)) or "no messages"
        raise SymtrackError(
            f"{path} lacks '{wire.ODOMETRY}' and '{wire.REFERENCE}' topics in "
            f"{f'namespace {namespace}' if namespace else 'one namespace'}; it holds {topics}"
        )
    return prefixes.pop()


def _read(reader: AnyReader, path: Path, prefix: str) -> FlightLog:
    wanted = {(prefix + name, kind): name for name, kind in _TYPES.items()}
    connections = [c for c in reader.connections if (c.topic, c.msgtype) in wanted]
    rows: dict[str, list[list[float]]] = {name: [] for name in _TYPES}
    channels: list[str] = []
    for connection, _, data in reader.messages(connections):
        message: Any = reader.deserialize(data, connection.msgtype)
        name = wanted[connection.topic, connection.msgtype]
        stamp, table = wire.seconds(message.header.stamp), rows[name]
        if name == wire.ODOMETRY:
            table.append([stamp, *wire.odometry_columns(message)])
        elif name == wire.SUPERVISOR_STATUS:
            table.append([stamp, wire.status_values(message).get("state") == "track"])
        elif name in (wire.COMMAND, wire.SENT_COMMAND):
            channels = list(message.name)
            table.append([stamp, *wire.command_values(message)])
        elif times := wire.point_times(message):
            while table and table[-1][0] >= times[0]:  # a piece replaces all from its start on
                table.pop()
            table += (
                [t, *row] for t, row in zip(times, wire.reference_columns(message), strict=True)
            )
    odometry = _series(rows[wire.ODOMETRY], 13)
    with np.errstate(all="ignore"):
        state = odometry._replace(values=np.array(wire.with_world_velocity(list(odometry.values))))
    commands = _series(rows[wire.SENT_COMMAND] or rows[wire.COMMAND], len(channels))
    reference, (changes, (tracking,)) = (
        _series(rows[wire.REFERENCE], 13),
        _series(rows[wire.SUPERVISOR_STATUS], 1),
    )
    if len(changes):  # a supervisor follows the reference only while it tracks
        flown = np.append(0, tracking)[np.searchsorted(changes, reference.times)] > 0
        reference = Series(reference.times[flown], reference.values[:, flown])
    return FlightLog(str(path), state, reference, commands, channels)


def _series(rows: list[list[float]], width: int) -> Series:
    """In order of time, with one row per stamp."""
    table = np.array(rows).reshape(-1, 1 + width)
    times, first = np.unique(table[:, 0], return_index=True)
    return Series(times, table[first, 1:].T)
