"""The recorder: one vehicle's topics into a rosbag2 bag (MCAP), never deserialising them."""

import functools
import sys
import time
from pathlib import Path as FilePath
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry, Path
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory, MultiDOFJointTrajectory

from symtrack_ros.files import new_flight_folder
from symtrack_ros.logs import wire
from symtrack_ros.logs.bag import BagWriter
from symtrack_ros.nodes import runtime
from symtrack_ros.nodes.parameters import RecorderParameters
from symtrack_ros.nodes.runtime import OK

QUEUE = 5000  # messages per topic, to ride out a slow disk
QUIET, LONGEST_DRAIN = 0.1, 3.0  # s, when closing


class Recorder(Node, runtime.Process):
    def __init__(self) -> None:
        super().__init__("recorder")
        runtime.declare(self, RecorderParameters)
        settings = runtime.read(self, RecorderParameters)
        path = FilePath(
            settings.bag or new_flight_folder(self.get_namespace()) / "bag"
        ).expanduser()
        reliability = ReliabilityPolicy["RELIABLE" if settings.reliable else "BEST_EFFORT"]
        latched = QoSProfile(depth=QUEUE, durability=runtime.LATCHED.durability)
        topics = {
            self.resolve_topic_name(name): rest
            for name, *rest in (
                (wire.ODOMETRY, Odometry, QoSProfile(depth=QUEUE, reliability=reliability)),
                (wire.COMMAND, JointState, QoSProfile(depth=QUEUE)),
                (wire.REFERENCE, MultiDOFJointTrajectory, latched),
                (wire.REFERENCE_ACTION, JointTrajectory, latched),
                (wire.PLANNED_PATH, Path, latched),
                (wire.DIAGNOSTICS, DiagnosticArray, QoSProfile(depth=QUEUE)),
            )
        }
        self._bag = BagWriter(path, {name: _type_name(kind) for name, (kind, _) in topics.items()})
        self._count = 0
        for name, (kind, qos) in topics.items():
            self.create_subscription(
                kind, name, functools.partial(self._write, name), qos, raw=True
            )
        runtime.report_diagnostics(
            self, lambda: (OK, f"recording {path}", {"messages": self._count})
        )

    def _write(self, topic: str, serialized: bytes) -> None:
        self._bag.write(topic, self.get_clock().now().nanoseconds, serialized)
        self._count += 1

    def close(self, executor: Any) -> None:
        """Write what is still queued."""
        started = written_at = time.monotonic()
        try:
            while time.monotonic() < min(written_at + QUIET, started + LONGEST_DRAIN):
                count = self._count
                executor.spin_once(timeout_sec=QUIET / 5)
                written_at = time.monotonic() if self._count > count else written_at
        finally:
            self._bag.close()


def _type_name(kind: Any) -> str:
    return f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"


def main() -> int:
    return runtime.serve(Recorder)


if __name__ == "__main__":
    sys.exit(main())
