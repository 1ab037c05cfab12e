"""One Crazyflie on Crazyswarm2's server, by standard messages and services only."""

import time
from typing import Any

from geometry_msgs.msg import Twist
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.node import Node
from rclpy.parameter import Parameter, parameter_value_to_python
from std_srvs.srv import Empty

from symtrack_ros.autopilots.crazyflie import NAMES
from symtrack_ros.autopilots.wiring import Backend


class CrazyswarmServer:
    def __init__(self, node: Node, robot: str) -> None:
        """`robot` is its namespace, beside which the server is."""
        self._node, self._robot = node, node.resolve_topic_name(robot.rstrip("/"))
        parent, _, name = self._robot.rpartition("/")
        self._prefix, self.topic = f"{name}.params.", f"{self._robot}/cmd_vel_legacy"
        self._publisher = node.create_publisher(Twist, self.topic, 1)  # the servers are reliable
        self._emergency: Any = node.create_client(Empty, f"{self._robot}/emergency")
        self._getter: Any = node.create_client(
            GetParameters, f"{parent}/crazyflie_server/get_parameters"
        )
        self._setter: Any = node.create_client(
            SetParameters, f"{parent}/crazyflie_server/set_parameters"
        )
        self._backend: Backend = "cpp"
        self._values: dict[str, float] = {}
        self._reading: Any = None
        self._setting: Any = None
        self._set_at = 0.0
        self._twist, self.quiet = Twist(), False
        node.create_timer(0.5, self._refresh)

    def _refresh(self) -> None:
        if self.quiet or not self._getter.service_is_ready():
            return
        services = {name for name, _ in self._node.get_service_names_and_types()}
        self._backend = "cflib" if f"{self._robot}/add_logging" in services else "cpp"
        if self._reading:
            self._getter.remove_pending_request(self._reading)
        names = [self._prefix + name for name in NAMES]
        self._reading = self._getter.call_async(GetParameters.Request(names=names))
        self._reading.add_done_callback(self._read)

    def _read(self, future: Any) -> None:
        values = zip(NAMES, map(parameter_value_to_python, future.result().values), strict=False)
        self._values = {name: value for name, value in values if isinstance(value, int | float)}

    def backend(self) -> Backend | None:
        return self._backend if self._publisher.get_subscription_count() else None

    def parameters(self) -> dict[str, float]:
        return self._values

    def set_parameters(self, values: dict[str, float]) -> bool:
        if time.monotonic() > self._set_at + 2.0 or (
            self._setting is None and self._setter.service_is_ready()
        ):
            self._set_at = time.monotonic()  # an answer can be lost, as when the server restarts
            given = [
                Parameter(self._prefix + name, value=x).to_parameter_msg()
                for name, x in values.items()
            ]
            self._setting = self._setter.call_async(SetParameters.Request(parameters=given))
        if not (self._setting and self._setting.done()):
            return False
        results, self._setting = self._setting.result().results, None
        return all(result.successful for result in results)

    def publish(self, x: float, y: float, z: float, turn: float) -> None:
        linear = self._twist.linear
        linear.x, linear.y, linear.z, self._twist.angular.z = x, y, z, turn
        self._publisher.publish(self._twist)

    def emergency(self) -> None:
        self._emergency.call_async(Empty.Request())
