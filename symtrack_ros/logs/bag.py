"""Reads a flight from a rosbag2 bag, in one pass."""

import contextlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydantic

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Floats
from symtrack_ros.logs import topics, trajectory_times, wire
from symtrack_ros.logs.clocks import Clock, Messages
from symtrack_ros.logs.completion import PlanReport
from symtrack_ros.logs.flight import Event, FlightLog, Series, require_few, settle_conventions
from symtrack_ros.logs.storage import Storage, Topic, plain_message
from symtrack_ros.logs.stream import Stream
from symtrack_ros.vehicles.state import POSITION

_BATCH = 8 << 20  # bytes that are deserialised at once
_OVERHEAD = 100  # bytes that a waiting message takes besides its own
_SLOWEST_SETPOINTS = 0.55  # s
_SHORTEST_STREAM = 1.0  # s of setpoints without a pause; any less is a goal that was repeated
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


class Status(NamedTuple):
    """A message of the supervisor."""

    time: float
    summary: str
    details: dict[str, str]


class Bag:
    """`streams` has the chosen topics, by `wire`'s names for them. Times are the odometry's."""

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
                data = plain_message(topic, data)
                if topic.kind == topics.DIAGNOSTICS and not _is_wanted_status(topic, data):
                    continue
                stream.received.append(time)
                stream.waiting.append(data)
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
        self._notes = list(self._storage.notes)
        self._reading = ""  # by which the reference's trajectories were timed
        self._state, self._heard, self._clock = self._odometry()
        self.statuses = self._statuses()

    def _odometry(self) -> tuple[Series, Floats, Clock]:
        """Return its samples, when each arrived, and its clock."""
        stream = self.streams[wire.ODOMETRY]
        messages, values = stream.samples(self._name)
        # A message that is sent again is no new measurement, unless no stamp ever differs.
        again = 1 + np.flatnonzero(np.diff(messages.stamps) == 0)
        again = again[(values[POSITION, again] == values[POSITION, again - 1]).all(axis=0)]
        if len(again) and np.ptp(messages.stamps) > 0:
            stamps, arrivals = (np.delete(each, again) for each in messages[1:])
            messages = Messages(messages.topic, stamps, arrivals)
            values = np.delete(values, again, axis=1)
        clock = Clock(messages, self._notes)
        return *self._in_order(stream, messages, clock.times, values), clock

    def _in_order(
        self, stream: Stream, messages: Messages, times: Floats, values: Floats
    ) -> tuple[Series, Floats]:
        """Return the samples by their times, and when each arrived."""
        places = np.arange(len(times), dtype=float)[None]
        times, (kept,) = Series.in_order(times, places, f"{self._name}, {messages.topic}")
        kept = kept.astype(int)
        left_out = len(messages.stamps) - len(kept)
        # A command's stamp repeats by design, where repeated odometry was answered again.
        if left_out and stream.topic.kind != topics.JOINTS:
            self._notes.append(
                f"{left_out} messages of {messages.topic} were left out, as their stamps repeat "
                "or are far from those around them"
            )
        if left_out or (np.diff(kept) < 0).any():
            values = values.take(kept, axis=1)
        return Series(times, values), messages.arrivals[kept]

    def series(self, role: str) -> Series:
        """Return a topic's samples. Each can be asked for once."""
        if not (stream := self.streams.get(role)):
            return Series.empty()
        if stream.topic.kind in topics.SEQUENCES:
            return self._trajectories(role)[0]
        return self._samples(stream)[0]

    def _samples(self, stream: Stream) -> tuple[Series, Floats]:
        messages, values = stream.samples(self._name)
        return self._in_order(stream, messages, self._clock.align(messages), values)

    def _trajectories(self, role: str) -> tuple[Series, bool]:
        """Return the points that were in force, and whether they came one to a message."""
        topic, values = self.streams[role].trajectories(self._name)
        if one_by_one := bool((topic.counts == 1).all()):
            times = trajectory_times.point_times(topic, self._clock)
        else:
            options = trajectory_times.readings(topic, self._clock)
            if role != wire.REFERENCE_ACTION:  # which goes with the reference
                name = trajectory_times.flown_reading(topic, options, values[POSITION], self._state)
                self._notes += trajectory_times.reading_notes(
                    topic, name, options[name], self._clock
                )
                self._reading = name
            times = topic.times(options.get(self._reading, topic.messages.stamps))
        series = Series(times, values).where(trajectory_times.in_force(times))
        return Series.in_order(*series, f"{self._name}, {topic.messages.topic}"), one_by_one

    def _statuses(self) -> list[Status]:
        stream = self.streams.get(wire.SUPERVISOR_STATUS)
        if not stream or not (heard := [each for each in stream.texts() if each[1].status]):
            return []
        stamps = np.array([wire.seconds(message.header.stamp) for _, message in heard])
        arrivals = np.array([arrival for arrival, _ in heard])
        times = self._clock.align(Messages(stream.topic.name, stamps, arrivals))
        times = np.where(np.isnan(times), self._clock.at(arrivals), times)  # a fault must count
        statuses = [
            Status(time, status.message, wire.status_values(message))
            for time, (_, message) in zip(times.tolist(), heard, strict=True)
            for status in message.status
        ]
        return sorted(statuses, key=lambda status: status.time)

    def plan_reports(self) -> list[PlanReport]:
        """Return our planner's diagnostics. Their stamps are of another clock in a simulation."""
        stream = self.streams.get(wire.DIAGNOSTICS)
        if not (stream and self._clock.has_arrivals):
            return []
        heard = list(stream.texts())
        times = self._clock.at(np.array([arrival for arrival, _ in heard])).tolist()
        details = (wire.status_values(message) for _, message in heard)
        return PlanReport.all_in(zip(times, details, strict=True))

    def setup(self) -> dict[str, Any]:
        """Each node's parameters, and the controller's policy."""
        nodes, stream = {}, self.streams.get(wire.SETUP)
        for _, message in stream.texts() if stream else ():
            # Any node may publish on a topic of this name.
            with contextlib.suppress(ValueError, RecursionError):
                told = json.loads(message.data)
                node = _Told.model_validate(told).node
                nodes[node] = {key: told[key] for key in told if key != "node"}
        return nodes

    def flight(self) -> FlightLog:
        streams, state, heard = self.streams, self._state, self._heard
        log = FlightLog(self._name, state, Series.empty(13), Series.empty(), [], setup=self.setup())
        log.notes, log.cut_short = self._notes, self._storage.cut_short
        log.supervised = bool(self.statuses)
        for time, summary, details in self.statuses:
            for changes, text in (log.phases, details.get("state", "")), (log.events, summary):
                if not changes or changes[-1].text != text:
                    changes.append(Event(time, text))
            stopped = "emergency stop" * (details.get("state") == "emergency_stop")
            met = *details.get("faults", "").split("; then "), details.get("policy fault"), stopped
            log.faults += [fault for fault in met if fault and fault not in log.faults]
        if sent := streams.get(wire.SENT_COMMAND) or streams.get(wire.COMMAND):
            (log.commands, answered), log.channels = self._samples(sent), sent.names
            if heard[0] > _WALL_CLOCK:
                asked = np.searchsorted(state.times, log.commands.times).clip(max=len(heard) - 1)
                latency = Series(log.commands.times, (answered - heard[asked])[None])
                log.latency = latency.where(state.times[asked] == log.commands.times)
        if wire.REFERENCE in streams:
            log.reference = self._reference()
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

    def _reference(self) -> Series:
        stream, odometry = self.streams[wire.REFERENCE], self.streams[wire.ODOMETRY]
        if stream.topic.kind == topics.TRAJECTORY:
            series, one_by_one = self._trajectories(wire.REFERENCE)
        else:
            series, one_by_one = self._samples(stream)[0], True
        if problem := _why_only_goals(series, one_by_one):
            if self._needed == wire.REFERENCE:
                raise SymtrackError(
                    f"{self._name}: {stream.topic.name} {problem}, so it has goals, and no "
                    "reference that a vehicle could track: record the setpoints between them"
                )
            return Series.empty(13)
        if stream.frame and odometry.frame and stream.frame != odometry.frame:
            self._notes.append(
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


def _is_wanted_status(topic: Topic, data: bytes) -> bool:
    """Return whether it is the supervisor's or the planner's, among any number of others."""
    return topic.name.endswith(wire.SUPERVISOR_STATUS) or wire.PLAN_DURATION.encode() in data


def _why_only_goals(reference: Series, one_by_one: bool) -> str:
    """Return why its points are too far apart to be a path, or "" if they are not."""
    if not one_by_one:
        is_sparse = reference.period() > reference.longest_step()
        return f"has a point every {reference.period():.1f} s" if is_sparse else ""
    if not 0 < reference.period() < _SLOWEST_SETPOINTS:
        return "comes under twice a second"
    pauses = np.flatnonzero(np.diff(reference.times) > reference.longest_step())
    stretches = reference.times[np.append(pauses, -1)] - reference.times[np.append(0, pauses + 1)]
    return "comes in short bursts" if len(pauses) and stretches.max() < _SHORTEST_STREAM else ""
