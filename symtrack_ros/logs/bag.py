"""Reads a flight from a rosbag2 bag, in one pass."""

import contextlib
import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
from rosbags.serde import SerdeError

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Floats
from symtrack_ros.logs import cdr, topics, wire
from symtrack_ros.logs.flight import Event, FlightLog, Series, require_few, settle_conventions
from symtrack_ros.logs.storage import LARGEST_RECORD, Storage, Topic, plain_message

_BATCH = 8 << 20  # bytes that are deserialised at once
_OVERHEAD = 100  # bytes that a waiting message takes besides its own
_SLOWEST_SETPOINTS = 0.55  # s
_WALL_CLOCK = 1e9  # s; a simulated clock never reads so much


class _Flown(pydantic.BaseModel):
    """What is read of `Policy.identity`."""

    path: str
    sha256: str
    channels: list[str]
    ranges: tuple[list[pydantic.FiniteFloat], list[pydantic.FiniteFloat]]

    @pydantic.model_validator(mode="after")
    def _check_ranges(self) -> "_Flown":
        if any(len(ends) != len(self.channels) for ends in self.ranges):
            raise ValueError("each channel needs a range")
        return self


class _Told(pydantic.BaseModel):
    """A message of the setup."""

    node: str
    parameters: dict[str, Any] = {}
    policy: _Flown | None = None


def _points(kind: str, batch: Any) -> list[list[Any]]:
    """For each point of a message: the time after its stamp, and its values."""
    if kind in (topics.TRAJECTORY, topics.ACTIONS):
        rows = (
            [p.effort for p in batch.points]
            if kind == topics.ACTIONS
            else wire.reference_columns(batch)
        )
        offsets = (wire.seconds(point.time_from_start) for point in batch.points)
        return [[offset, *row] for offset, row in zip(offsets, rows, strict=True)]
    if kind == topics.JOINTS:
        return [[0.0, *wire.command_values(batch)]]
    if kind == topics.ODOMETRY:
        return [[0.0, *wire.odometry_columns(batch)]]
    position, attitude = vars(batch.pose if kind == topics.POSE else batch.transform).values()
    return [[0.0, *wire.state_columns(position, attitude, None)]]


class Stream:
    """One topic's messages. Numbers become a table as they come, and text waits."""

    def __init__(self, topic: Topic) -> None:
        self.topic = topic
        self.received: list[int] = []
        self.waiting: list[bytes] = []
        self.names: list[str] = []  # of the values, in a command or an action
        self.frame, self.unreadable, self.size = "", 0, 0
        # When it was received, its time, and its values. Unlike a list of small arrays, these grow
        # in place and give their memory back, so a long log is never held twice.
        self._columns: list[bytearray] = []

    def deserialise(self) -> None:
        if self.topic.kind in (topics.DIAGNOSTICS, topics.TEXT):
            if self.size > LARGEST_RECORD:
                raise SymtrackError(
                    f"{self.topic.name} has over the limit of {LARGEST_RECORD >> 20} MiB of text"
                )
            return
        received, tables, orders = 1e-9 * np.array(self.received), [], []
        self.unreadable += len(self.waiting)
        for indices, batch in cdr.batches(self.topic.kind, self.waiting):
            with contextlib.suppress(IndexError, ValueError):  # it lacks some of its values
                if (table := self._table(batch, received[indices])) is not None:
                    tables.append(table.reshape(len(table), -1))
                    orders.append(np.repeat(indices, table.shape[2]))
                self.unreadable -= len(indices)
        if tables:
            order = np.argsort(np.concatenate(orders), kind="stable")
            table = np.hstack(tables).take(order, axis=1)
            self._columns = self._columns or [bytearray() for _ in table]
            for column, numbers in zip(self._columns, table, strict=True):
                column += numbers.data
            require_few(len(self._columns[0]) // 8)
        self.received.clear()
        self.waiting.clear()

    def _table(self, batch: Any, received: Floats) -> Floats | None:
        """(rows, messages, points)."""
        if not (points := _points(self.topic.kind, batch)):
            return None
        if self.topic.kind in (topics.JOINTS, topics.ACTIONS):
            names = batch.name if self.topic.kind == topics.JOINTS else batch.joint_names
            if not names or names != (self.names or names) or len(points[0]) != 1 + len(names):
                raise ValueError("another command")
            self.names = names
        self.frame, stamps = batch.header.frame_id, np.asarray(wire.seconds(batch.header.stamp))
        if not stamps.any() and received[0] > _WALL_CLOCK:  # a publisher that never stamps
            stamps = received
        table = np.empty((len(points), 1 + len(points[0]), len(stamps)))
        for rows, (offset, *values) in zip(table, points, strict=True):
            for row, value in zip(rows, (received, stamps + offset, *values), strict=True):
                row[:] = value
        return table.transpose(1, 2, 0)

    def series(self, source: str) -> tuple[Series, Floats]:
        """And when each sample was received. It can be asked for once."""
        if not self._columns:
            raise SymtrackError(f"{source}: no message of {self.topic.name} could be read")
        table = np.empty((len(self._columns), len(self._columns[0]) // 8))
        for row in 1, 0, *range(2, len(table)):
            table[row] = np.frombuffer(self._columns.pop(0))
        series = Series(table[0], table[1:])
        if self.topic.kind in (topics.TRAJECTORY, topics.ACTIONS):
            # A piece replaces all from its start on.
            later = np.minimum.accumulate(table[0, :0:-1])[::-1]
            series = series.where(table[0] < np.append(later, np.inf) - 1e-6)
        times, values = Series.in_order(*series, f"{source}, {self.topic.name}")
        return Series(times, values[1:]), values[0]

    def texts(self) -> Iterator[Any]:
        self.unreadable = 0
        for data in self.waiting:
            try:
                yield cdr.types().deserialize_cdr(data, self.topic.kind)
            except (SerdeError, ValueError, IndexError, struct.error):
                self.unreadable += 1


class Bag:
    """`streams` has the chosen topics, by `wire`'s names for them."""

    def __init__(
        self, path: Path, choice: topics.Choice, needed: str, actions: bool = False
    ) -> None:
        self._name, self._storage, self._needed = str(path), Storage(path), needed
        for topic in filter(choice.might_need, self._storage.counts):
            require_few(self._storage.counts[topic])  # before minutes of reading
        streams: dict[Topic, Stream | None] = {}
        waiting = 0
        for topic, time, data in self._storage.messages():
            if topic not in streams:
                wanted = choice.might_need(topic) and (actions or topic.kind != topics.ACTIONS)
                streams[topic] = Stream(topic) if wanted else None
            if stream := streams[topic]:
                stream.received.append(time)
                stream.waiting.append(data := plain_message(topic, data))
                stream.size += (size := len(data) + _OVERHEAD)
                if (waiting := waiting + size) > _BATCH:
                    waiting = 0
                    for each in filter(None, streams.values()):
                        each.deserialise()
        source = ". ".join([*self._storage.notes, self._name])
        chosen = topics.choose(streams.keys(), choice, needed, source)
        self.streams = {role: held for role, topic in chosen.items() if (held := streams[topic])}
        for each in self.streams.values():
            each.deserialise()

    def series(self, role: str) -> Series:
        stream = self.streams.get(role)
        return stream.series(self._name)[0] if stream else Series.empty()

    def statuses(self) -> Iterator[tuple[float, str, dict[str, str]]]:
        """The supervisor's: stamp, summary and details."""
        stream = self.streams.get(wire.SUPERVISOR_STATUS)
        for message in stream.texts() if stream else ():
            for status in message.status:
                yield (
                    wire.seconds(message.header.stamp),
                    status.message,
                    wire.status_values(message),
                )

    def setup(self) -> dict[str, Any]:
        """Each node's parameters, and the controller's policy."""
        nodes, stream = {}, self.streams.get(wire.SETUP)
        for message in stream.texts() if stream else ():
            # Any node may publish on a topic of this name.
            with contextlib.suppress(ValueError, RecursionError):
                told = json.loads(message.data)
                node = _Told.model_validate(told).node
                nodes[node] = {key: told[key] for key in told if key != "node"}
        return nodes

    def flight(self) -> FlightLog:
        streams = self.streams
        state, heard = streams[wire.ODOMETRY].series(self._name)
        log = FlightLog(self._name, state, Series.empty(13), Series.empty(), [], setup=self.setup())
        log.notes, log.cut_short = list(self._storage.notes), self._storage.cut_short
        for time, summary, details in sorted(self.statuses(), key=lambda status: status[0]):
            for changes, text in (log.phases, details.get("state", "")), (log.events, summary):
                if not changes or changes[-1].text != text:
                    changes.append(Event(time, text))
            stopped = "emergency stop" * (details.get("state") == "emergency_stop")
            met = *details.get("faults", "").split("; then "), details.get("policy fault"), stopped
            log.faults += [fault for fault in met if fault and fault not in log.faults]
        if sent := streams.get(wire.SENT_COMMAND) or streams.get(wire.COMMAND):
            (log.commands, answered), log.channels = sent.series(self._name), sent.names
            if heard[0] > _WALL_CLOCK:
                asked = np.searchsorted(state.times, log.commands.times).clip(max=len(heard) - 1)
                latency = Series(log.commands.times, (answered - heard[asked])[None])
                log.latency = latency.where(state.times[asked] == log.commands.times)
        if wire.REFERENCE in streams:
            log.reference = self._reference(log.notes)
        for role, series in (wire.ODOMETRY, state), (wire.REFERENCE, log.reference):
            if role in streams:
                name, kind = streams[role].topic
                log.notes += settle_conventions(series, kind == topics.ODOMETRY, name)
                if name.rpartition("/")[2] != role:
                    log.notes.append(f"The {role} is {name}")
        log.notes += [
            f"{each.unreadable} messages of {each.topic.name} could not be read"
            for each in streams.values()
            if each.unreadable
        ]
        return log

    def _reference(self, notes: list[str]) -> Series:
        stream, odometry = self.streams[wire.REFERENCE], self.streams[wire.ODOMETRY]
        series = self.series(wire.REFERENCE)
        if stream.topic.kind != topics.TRAJECTORY and not 0 < series.period() < _SLOWEST_SETPOINTS:
            if self._needed == wire.REFERENCE:
                raise SymtrackError(
                    f"{self._name}: {stream.topic.name} comes under twice a second, so it has "
                    "goals, and no reference that a vehicle could track"
                )
            return Series.empty(13)
        if stream.frame and odometry.frame and stream.frame != odometry.frame:
            notes.append(
                f"The odometry is in the frame '{odometry.frame}' and the reference in "
                f"'{stream.frame}'; they were taken to be the same"
            )
        return series

    def supervised_reference(self, log: FlightLog) -> Series:
        """A supervisor follows the planner while it tracks, and otherwise its own manoeuvres."""
        planned = log.reference.where(log.during(log.reference.times, "track"))
        if wire.SUPERVISOR_REFERENCE not in self.streams:
            return planned
        own = self.series(wire.SUPERVISOR_REFERENCE)
        times = np.append(planned.times, own.times)
        merged = Series(times, np.hstack([planned.values, own.values]))
        merged = merged.where(np.unique(times, return_index=True)[1])
        settle_conventions(merged, False, wire.SUPERVISOR_REFERENCE)
        return merged
