"""Which of a bag's topics are one vehicle's flight."""

import re
from collections.abc import Collection
from typing import NamedTuple

from symtrack_ros.errors import SymtrackError
from symtrack_ros.logs import wire
from symtrack_ros.logs.storage import Topic

ODOMETRY, TRAJECTORY = "nav_msgs/msg/Odometry", "trajectory_msgs/msg/MultiDOFJointTrajectory"
POSE, TRANSFORM = "geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/TransformStamped"
JOINTS, ACTIONS = "sensor_msgs/msg/JointState", "trajectory_msgs/msg/JointTrajectory"
DIAGNOSTICS, TEXT = "diagnostic_msgs/msg/DiagnosticArray", "std_msgs/msg/String"
SEQUENCES = TRAJECTORY, ACTIONS  # whose messages have any number of points
_STATES = ODOMETRY, POSE, TRANSFORM
_KINDS = {"odometry": _STATES, "reference": (TRAJECTORY, *_STATES), "command": (JOINTS,)}
_OURS = {
    wire.ODOMETRY: ODOMETRY,
    wire.REFERENCE: TRAJECTORY,
    wire.COMMAND: JOINTS,
    wire.SENT_COMMAND: JOINTS,
    wire.SUPERVISOR_REFERENCE: TRAJECTORY,
    wire.SUPERVISOR_STATUS: DIAGNOSTICS,
    wire.REFERENCE_ACTION: ACTIONS,
    wire.SETUP: TEXT,
    wire.DIAGNOSTICS: DIAGNOSTICS,
}
_FROM_A_SUPERVISOR = {wire.REFERENCE: wire.SUPERVISOR_REFERENCE, wire.COMMAND: wire.SENT_COMMAND}
_WISHED = re.compile(
    r"(^|[/_])(ref|reference|setpoint|sp|target|des|desired|goal|cmd|command)([/_]|$)"
)


class Choice(NamedTuple):
    """What the user said of the topics."""

    namespace: str | None = None
    odometry: str | None = None
    reference: str | None = None
    command: str | None = None

    def named(self, role: str, topic: Topic) -> bool:
        """A name may be whole, or relative to the namespace."""
        given, name = getattr(self, role), topic.name.strip("/")
        options = given, f"{self.namespace or ''}".rstrip("/") + f"/{given}"
        return bool(given) and name in (option.strip("/") for option in options)

    def might_need(self, topic: Topic) -> bool:
        if any(self.named(role, topic) and topic.kind in _KINDS[role] for role in _KINDS):
            return True
        name = "/" + topic.name.strip("/")
        return name.startswith(re.sub("/+", "/", f"/{self.namespace or ''}/")) and (
            topic.kind in _KINDS["reference"]
            or any(name.endswith(f"/{ours}") and topic.kind == kind for ours, kind in _OURS.items())
        )


def choose(held: Collection[Topic], choice: Choice, needed: str, source: str) -> dict[str, Topic]:
    """By `wire`'s names for them. Odometry and the `needed` role must be there, and unambiguous."""
    usable = sorted(filter(choice.might_need, held))
    listing = ", ".join(f"{name} ({kind})" for name, kind in sorted(held)[:100]) or "no messages"

    def ours(prefix: str) -> dict[str, Topic]:
        return {n: t for n, kind in _OURS.items() if (t := Topic(prefix + n, kind)) in usable}

    prefixes = sorted(
        t.name.removesuffix(wire.ODOMETRY)
        for t in usable
        if t.name.rpartition("/")[2] == wire.ODOMETRY
    )
    enough = {needed, _FROM_A_SUPERVISOR[needed]}  # a first flight may have no mission
    vehicles = [x for x in prefixes if wire.ODOMETRY in ours(x) and enough & ours(x).keys()]
    exact = [each for each in vehicles if each.strip("/") == str(choice.namespace).strip("/")]
    named = [each for each in vehicles if choice.named("odometry", ours(each)[wire.ODOMETRY])]
    vehicles = named or exact or vehicles
    if len(vehicles) > 1:
        raise SymtrackError(
            f"{source} holds several vehicles: choose --namespace from {', '.join(vehicles)}"
        )
    chosen = ours(vehicles[0]) if vehicles else {}
    for role, kinds in _KINDS.items():
        if getattr(choice, role):
            if not (matches := [t for t in usable if choice.named(role, t) and t.kind in kinds]):
                raise SymtrackError(
                    f"{source} has no topic {getattr(choice, role)} of {' or '.join(kinds)}; "
                    f"it holds {listing}"
                )
            chosen[role] = matches[0]
    if choice.command:
        chosen.pop(wire.SENT_COMMAND, None)
    for role in _KINDS:
        candidates = _candidates(role, [t for t in usable if t not in chosen.values()])
        if _FROM_A_SUPERVISOR.get(role) in chosen:
            continue
        if role in chosen or (len(candidates) != 1 and role not in (wire.ODOMETRY, needed)):
            continue
        if len(candidates) > 1:
            names = ", ".join(topic.name for topic in candidates)
            raise SymtrackError(f"{source} has several candidates: choose --{role} from {names}")
        if not candidates:
            place = f" in namespace {choice.namespace}" if choice.namespace else ""
            raise SymtrackError(
                f"{source} has no {role} topic{place} ({', '.join(_KINDS[role])}); it holds "
                f"{listing}. If one of those is it, name it with --{role}"
            )
        chosen[role] = candidates[0]
    return chosen


def _candidates(role: str, topics: list[Topic]) -> list[Topic]:
    def wished(topic: Topic) -> bool:
        return topic.kind == TRAJECTORY or bool(_WISHED.search(topic.name.lower()))

    fitting = [t for t in topics if t.kind in _KINDS[role]]
    return [t for t in fitting if role == "command" or wished(t) == (role == "reference")]
