"""Pairs the two halves of each piece of a reference."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from trajectory_msgs.msg import JointTrajectory, MultiDOFJointTrajectory

from symtrack_ros.logs import wire
from symtrack_ros.nodes import runtime

_MOST_UNPAIRED = 200
Piece = tuple[list[float], list[list[float]]]  # times and rows


def subscribe(node: Node, on_half: Callable[[Any], None]) -> list[Any]:
    topics = (MultiDOFJointTrajectory, wire.REFERENCE), (JointTrajectory, wire.REFERENCE_ACTION)
    return [
        node.create_subscription(kind, topic, on_half, runtime.PIECES) for kind, topic in topics
    ]


class Inbox:
    def __init__(self, channels: list[str]) -> None:
        self._channels = channels
        self._unpaired: dict[tuple[int, int], Any] = {}  # by stamp
        self.frame: str | None = None  # of the latest piece
        self.rejected, self.problem = 0, ""

    def add(self, half: MultiDOFJointTrajectory | JointTrajectory) -> Piece | None:
        key = half.header.stamp.sec, half.header.stamp.nanosec
        other = self._unpaired.pop(key, None)
        if other is None or type(other) is type(half):
            self._unpaired[key] = half
            if len(self._unpaired) > _MOST_UNPAIRED:
                del self._unpaired[next(iter(self._unpaired))]
            return None
        states, actions = (other, half) if isinstance(half, JointTrajectory) else (half, other)
        try:
            piece = wire.reference_rows(states, actions, self._channels)
        except ValueError as error:
            self.rejected, self.problem = self.rejected + 1, f"a reference was ignored: {error}"
            return None
        self.frame, self.problem = states.header.frame_id, ""
        return piece
