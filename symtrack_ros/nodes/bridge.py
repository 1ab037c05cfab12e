"""A node's connection to the vehicle: the autopilot's link, and the odometry's source."""

import statistics
import time
from collections import deque
from collections.abc import Callable, Sequence

from geometry_msgs.msg import PoseStamped, WrenchStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data

from symtrack_ros.autopilots.link import Finding, Sample
from symtrack_ros.autopilots.registry import link_class
from symtrack_ros.autopilots.wiring import WrenchTopic
from symtrack_ros.errors import SymtrackError
from symtrack_ros.logs import wire
from symtrack_ros.nodes import messages, runtime
from symtrack_ros.nodes.crazyswarm import CrazyswarmServer
from symtrack_ros.nodes.parameters import Connection
from symtrack_ros.vehicles import Vehicle

TICK = 0.001  # s
_OTHER_CLOCK = 5.0  # s from ours, beyond which a stamp says nothing of latency


class Bridge:
    def __init__(
        self,
        node: Node,
        settings: Connection,
        vehicle: Vehicle,
        on_sample: Callable[[Sample, float], None],
    ) -> None:
        self._node, self._settings, self._on_sample = node, settings, on_sample
        self._epoch = time.time() - time.monotonic()
        self._ages: deque[float] = deque(maxlen=50)
        self._delay, self._outputs = vehicle.delay, list[str]()
        self._server: CrazyswarmServer | None = None
        self.link = link_class(settings.autopilot).open(settings, vehicle, self)
        self.source = settings.source()
        if self.source:
            self.link.supplies_odometry = False
            if node.resolve_topic_name(self.source) == node.resolve_topic_name(wire.ODOMETRY):
                raise SymtrackError(
                    "the source cannot be `odometry`, which the supervisor publishes"
                )
            kind = Odometry if settings.odometry else PoseStamped
            node.create_subscription(kind, self.source, self._on_message, qos_profile_sensor_data)

    def now(self) -> float:
        """Monotonic, so that no step of the wall clock reaches a watchdog, yet near the date."""
        return time.monotonic() + self._epoch

    def every_tick(self, callback: Callable[[float], None]) -> None:
        def tick() -> None:
            now = self.now()
            for sample in self.link.poll(now):
                if not self.source:
                    self._on_sample(sample, now)
            if self._server:
                self._server.quiet = self.link.armed
            callback(now)

        runtime.steady_timer(self._node, TICK, tick)

    def crazyswarm(self, robot: str) -> CrazyswarmServer:
        self._server = CrazyswarmServer(self._node, robot)
        self._outputs.append(self._server.topic)
        return self._server

    def wrench(self, topic: str) -> WrenchTopic:
        publisher = self._node.create_publisher(WrenchStamped, topic, 1)
        self._outputs.append(topic)

        def publish(command: Sequence[float], now: float) -> None:
            publisher.publish(messages.wrench(messages.stamp(round(now * 1e9)), command))

        return WrenchTopic(publish, lambda: bool(publisher.get_subscription_count()))

    def _on_message(self, message: Odometry | PoseStamped) -> None:
        stamp, settings = wire.seconds(message.header.stamp), self._settings
        self._ages.append(time.time() - stamp)
        if isinstance(message, Odometry):
            sample = Sample.of(
                stamp, wire.odometry_columns(message), settings.twist or "none", settings.rates
            )
        else:
            sample = Sample.of(
                stamp,
                wire.pose_columns(message.pose.position, message.pose.orientation),
                "none",
                False,
            )
        self._on_sample(sample, self.now())

    def findings(self, publishers: dict[str, int]) -> list[Finding]:
        """`publishers` is how many each further topic should have."""
        findings = []
        own = dict.fromkeys(filter(None, [*self._outputs, self.source]), 1)
        for topic, wanted in (own | publishers).items():
            found = self._node.get_publishers_info_by_topic(self._node.resolve_topic_name(topic))
            names = ", ".join(sorted(each.node_name for each in found)) or "none"
            remedy = (
                "Start the node that should publish it"
                if len(found) < wanted
                else "Stop the node that should not publish it"
            )
            findings.append(Finding(f"publishers of {topic}", len(found) == wanted, names, remedy))
        if self._ages and abs(age := statistics.median(self._ages)) < _OTHER_CLOCK:
            remedy = "Speed the source up, or set its clock; or raise `delay` and train again"
            seen = (
                f"{1e3 * age:.0f} ms, where the vehicle file's delay is {1e3 * self._delay:.0f} ms"
            )
            findings.append(
                Finding("odometry's age", age <= max(1.5 * self._delay, 0.015), seen, remedy)
            )
        return findings
