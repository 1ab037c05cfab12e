"""One topic of a bag, as a table of numbers or as messages of text."""

import contextlib
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from rosbags.serde import SerdeError

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Floats
from symtrack_ros.logs import cdr, topics, wire
from symtrack_ros.logs.clocks import Messages
from symtrack_ros.logs.flight import require_few
from symtrack_ros.logs.storage import LARGEST_RECORD, Topic
from symtrack_ros.logs.trajectory_times import Trajectories


def _points(kind: str, batch: Any) -> list[list[Any]]:
    """Return each point's values; in a trajectory, after its index and its `time_from_start`."""
    if kind in topics.SEQUENCES:
        if kind == topics.ACTIONS:
            rows = [point.effort for point in batch.points]
        else:
            rows = wire.reference_columns(batch)
        return [
            [index, wire.seconds(point.time_from_start), *row]
            for index, (point, row) in enumerate(zip(batch.points, rows, strict=True))
        ]
    if kind == topics.JOINTS:
        return [wire.command_values(batch)]
    if kind == topics.ODOMETRY:
        return [wire.odometry_columns(batch)]
    position, attitude = vars(batch.pose if kind == topics.POSE else batch.transform).values()
    return [wire.state_columns(position, attitude, None)]


class Stream:
    """One topic's messages. Numbers become a table as they come, and text waits."""

    def __init__(self, topic: Topic) -> None:
        self.topic = topic
        self.received: list[int] = []
        self.waiting: list[bytes] = []
        self.names: list[str] = []  # of the values, in a command or an action
        self.frame, self.unreadable, self.size = "", 0, 0
        # Its stamp, when it was received, and its values. Unlike a list of small arrays, these grow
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
            is_command = self.topic.kind == topics.JOINTS
            names = batch.name if is_command else batch.joint_names
            count = len(points[0]) if is_command else len(points[0]) - 2
            if not names or names != (self.names or names) or count != len(names):
                raise ValueError("another command")
            self.names = names
        self.frame, stamps = batch.header.frame_id, wire.seconds(batch.header.stamp)
        table = np.empty((len(points), 2 + len(points[0]), len(received)))
        for rows, values in zip(table, points, strict=True):
            for row, value in zip(rows, (stamps, received, *values), strict=True):
                row[:] = np.asarray(value)
        return table.transpose(1, 2, 0)

    def samples(self, source: str) -> tuple[Messages, Floats]:
        """Return the messages, and their values as (columns, messages). It works once."""
        if not self._columns:
            raise SymtrackError(f"{source}: no message of {self.topic.name} could be read")
        stamps, arrivals = (np.frombuffer(self._columns.pop(0)) for _ in range(2))
        return Messages(self.topic.name, stamps, arrivals), self._take_values()

    def trajectories(self, source: str) -> tuple[Trajectories, Floats]:
        """Return the messages, and their values as (columns, points). It works once."""
        (name, stamps, arrivals), table = self.samples(source)
        firsts = np.flatnonzero(table[0] == 0)
        messages = Messages(name, stamps[firsts], arrivals[firsts])
        return Trajectories(messages, np.diff(firsts, append=len(stamps)), table[1]), table[2:]

    def _take_values(self) -> Floats:
        table = np.empty((len(self._columns), len(self._columns[0]) // 8))
        for row in table:
            row[:] = np.frombuffer(self._columns.pop(0))
        return table

    def texts(self) -> Iterator[tuple[float, Any]]:
        """Yield when each message arrived, and the message."""
        self.unreadable = 0
        for received, data in zip(self.received, self.waiting, strict=True):
            try:
                yield 1e-9 * received, cdr.types().deserialize_cdr(data, self.topic.kind)
            except (SerdeError, ValueError, IndexError, struct.error):
                self.unreadable += 1
