"""Runs a bag's odometry and reference through a policy, beside the commands that were recorded."""

import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from symtrack_ros.control.policy import Policy, load_policy
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Floats
from symtrack_ros.logs import wire
from symtrack_ros.logs.bag import Bag
from symtrack_ros.logs.flight import FlightLog, Series, blocks, known
from symtrack_ros.logs.reading import bag_at
from symtrack_ros.logs.topics import Choice
from symtrack_ros.vehicles.actions import command_range


class Replay(NamedTuple):
    channels: list[str]
    times: Floats
    recorded: Floats  # (channels, times)
    replayed: Floats
    ranges: Floats  # (2, channels)
    notes: list[str]

    def shares(self) -> Floats:
        """(channels, times): each difference, as a share of its channel's range."""
        return np.abs(self.replayed - self.recorded) / np.ptp(self.ranges, axis=0)[:, None]


def _policy_for(log: FlightLog, given: str | None) -> tuple[Policy, str]:
    flown = wire.policy_in(log.setup)
    if not (given or flown):
        raise SymtrackError(f"{log.name} does not name its policy: give --policy")
    if not (given or Path(flown["path"]).is_file()):
        raise SymtrackError(
            f"{log.name} was flown by {flown['path']}, which is gone: give --policy"
        )
    policy = load_policy(given or flown["path"])
    if policy.sha256 == flown.get("sha256"):
        return policy, f"{policy.path} is the policy that flew"
    if not given:
        raise SymtrackError(f"{policy.path} has changed since the flight: give --policy")
    return policy, f"{policy.path} {'is not' if flown else 'may not be'} the policy that flew"


def replay(
    path: Path, policy_name: str | None = None, law: str | None = None, topics: Choice | None = None
) -> Replay:
    """The estimator is told what the vehicle was really sent, which the motion answers."""
    if path.suffix.lower() in (".ulg", ".csv"):
        raise SymtrackError(f"{path} is not a bag, and only a bag holds all of a policy's inputs")
    bag = Bag(bag_at(path), topics or Choice(), wire.REFERENCE, actions=True)
    if missing := {wire.COMMAND, wire.REFERENCE_ACTION} - bag.streams.keys():
        raise SymtrackError(
            f"{path} has no {' or '.join(sorted(missing))} topic beside its odometry"
        )
    log, actions = bag.flight(), bag.series(wire.REFERENCE_ACTION)
    policy, identity = _policy_for(log, policy_name)
    channels = policy.info.channels
    if channels != log.channels or len(actions.values) != len(policy.info.vehicle.channels()):
        raise SymtrackError(
            f"{policy.path} commands {', '.join(channels)}, and {log.name} holds "
            f"{', '.join(log.channels):.300}"
        )
    asked = bag.series(wire.COMMAND) if wire.SENT_COMMAND in bag.streams else log.commands
    asked = asked.where(log.state.covers(asked.times) & known(asked.values))
    if not len(asked.times):
        raise SymtrackError(f"{log.name} has no command at a time for which it has odometry")

    flown = log.setup.get("controller", {}).get("parameters", {})
    tuning = flown.get("yaw_gain", 0.0), flown.get("repair_twist", False)
    tracker = Tracker(policy, law or flown.get("law", "network"), *tuning)
    wanted = np.array([(time, wire.wants_mission(told)) for time, _, told in bag.statuses])
    begins = [now[0] for before, now in itertools.pairwise(wanted) if now[1] > before[1]]
    restarts = set(np.searchsorted(asked.times, begins, "right").tolist())
    replayed = _commands(tracker, log, actions, asked, restarts)
    # Between missions the controller's commands are not flown.
    kept = log.during(asked.times, "track") if log.phases else np.ones(len(asked.times), bool)
    if not kept.any():
        raise SymtrackError(f"{log.name}: the supervisor never handed the vehicle to the policy")
    times, values = asked.where(kept)
    ranges = command_range(policy.info.vehicle, policy.info.action)
    return Replay(channels, times, values, replayed[:, kept], ranges, [identity, *log.notes])


def _commands(
    tracker: Tracker, log: FlightLog, actions: Series, asked: Series, restarts: set[int]
) -> Floats:
    times, replayed = asked.times, np.empty_like(asked.values)
    guided = log.reference.covers(times) & actions.covers(times)
    sent = np.where(np.isin(times, log.commands.times), log.commands.at(times), asked.values)
    for block in blocks(len(times)):
        states = log.state.at(times[block]).T.tolist()
        references = np.vstack(
            [log.reference.at(times[block]), actions.at(times[block])]
        ).T.tolist()
        rows = zip(
            times[block].tolist(), states, references, sent[:, block].T.tolist(), strict=True
        )
        for index, (time, state, reference, command) in enumerate(rows, block.start):
            if index in restarts:
                tracker.reset()
            replayed[:, index] = tracker.step_flat(
                time, state, reference if guided[index] else None
            )
            tracker.sent_instead(command)
    return replayed
