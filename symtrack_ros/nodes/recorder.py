"""The recorder: one vehicle's topics into a rosbag2 bag (MCAP), never deserialising them."""

import functools
import math
import sys
import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry, Path
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory, MultiDOFJointTrajectory

from symtrack_ros.assets import user_path
from symtrack_ros.files import new_flight_folder
from symtrack_ros.logs import wire
from symtrack_ros.logs.writer import BagWriter
from symtrack_ros.nodes import runtime
from symtrack_ros.nodes.parameters import RecorderParameters
from symtrack_ros.nodes.runtime import OK

QUEUE = 5000  # messages per topic, to ride out a slow disk
SAVING_PERIOD = 0.5  # s
QUIET = 0.1  # s without a message, when closing
LONGEST_PAUSE = 1.0  # s without a supervisor's status, when closing
TOPICS = {
    wire.ODOMETRY: Odometry,
    wire.COMMAND: JointState,
    wire.REFERENCE: MultiDOFJointTrajectory,
    wire.REFERENCE_ACTION: JointTrajectory,
    wire.PLANNED_PATH: Path,
    wire.DIAGNOSTICS: DiagnosticArray,
    wire.SUPERVISOR_STATUS: DiagnosticArray,
    wire.SENT_COMMAND: JointState,
    wire.SUPERVISOR_REFERENCE: MultiDOFJointTrajectory,
    wire.SETUP: String,
}
_LATCHED = {wire.REFERENCE, wire.REFERENCE_ACTION, wire.PLANNED_PATH, wire.SETUP}


class Recorder(runtime.Process, Node):
    def __init__(self) -> None:
        super().__init__("recorder")
        settings = runtime.configure(self, RecorderParameters)
        path = user_path(settings.bag or new_flight_folder(self.get_namespace()) / "bag")
        self._names = {topic: self.resolve_topic_name(topic) for topic in TOPICS}
        self._bag = BagWriter(
            path, {self._names[t]: _type_name(kind) for t, kind in TOPICS.items()}
        )
        self._count, self._linger, self._supervised_at = 0, settings.linger, -math.inf
        self._awaited = {wire.COMMAND, *_LATCHED} if settings.complete else set()
        for topic in TOPICS.keys() - {wire.ODOMETRY}:
            self._listen(topic, ReliabilityPolicy.RELIABLE)
        if not settings.complete:
            self._listen(wire.ODOMETRY, ReliabilityPolicy.BEST_EFFORT)  # matches any publisher
        runtime.steady_timer(self, SAVING_PERIOD, self._bag.save)
        runtime.report_diagnostics(
            self, lambda: (OK, f"recording {path}", {"messages": self._count})
        )

    def _listen(self, topic: str, reliability: ReliabilityPolicy) -> None:
        durability = (runtime.LATCHED if topic in _LATCHED else runtime.STREAM).durability
        qos = QoSProfile(depth=QUEUE, reliability=reliability, durability=durability)
        write = functools.partial(self._write, topic)
        self.create_subscription(TOPICS[topic], topic, write, qos, raw=True)

    def _write(self, topic: str, serialized: bytes) -> None:
        self._bag.write(self._names[topic], self.get_clock().now().nanoseconds, serialized)
        self._count += 1
        if topic == wire.SUPERVISOR_STATUS:
            self._supervised_at = time.monotonic()
        if topic in self._awaited:
            self._awaited.remove(topic)
            if not self._awaited:
                self._listen(wire.ODOMETRY, ReliabilityPolicy.RELIABLE)

    def close(self, executor: Any) -> None:
        """Write what is still queued, and the landing that a supervisor makes before it ends."""
        started = written_at = time.monotonic()
        try:
            while time.monotonic() < min(
                max(written_at + QUIET, self._supervised_at + LONGEST_PAUSE), started + self._linger
            ):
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
