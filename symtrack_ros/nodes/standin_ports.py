"""The wires of each stand-in: a UDP port on loopback, or topics as its maker's driver has them."""

import contextlib
import socket
import time
from typing import Any, Protocol

from geometry_msgs.msg import PoseStamped, Twist, WrenchStamped
from nav_msgs.msg import Odometry
from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node
from std_msgs.msg import Header
from std_srvs.srv import Empty

from symtrack_ros.nodes import messages
from symtrack_ros.simulation.standins.airframe import STEP, Airframe
from symtrack_ros.simulation.standins.copter import Copter
from symtrack_ros.simulation.standins.crazyflie import CrazyflieStandIn
from symtrack_ros.simulation.standins.mavlink import MavlinkCopter

_WRENCH_TIMEOUT = 0.32  # s, as Astrobee's


class StandInPort(Protocol):
    def step(self) -> None:
        """One step of the stand-in, with what goes in and out."""


def _header(frame: str) -> Header:
    return Header(stamp=messages.stamp(time.time_ns()), frame_id=frame)


class UdpPort:
    def __init__(self, standin: MavlinkCopter, port: int) -> None:
        self._standin, self._peer = standin, None
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", port))
        self._socket.setblocking(False)

    def step(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                data, self._peer = self._socket.recvfrom(4096)
                self._standin.receive(data)
        self._standin.step()
        if self._peer and self._standin.outbox:
            self._socket.sendto(b"".join(self._standin.outbox), self._peer)
        self._standin.outbox.clear()


class CrazyswarmPort:
    def __init__(self, node: Node, standin: CrazyflieStandIn, robot: str) -> None:
        self._standin, self._prefix, self._steps = standin, f"{robot}.params.", 0
        for name, value in standin.parameters.items():
            node.declare_parameter(self._prefix + name, value)
        node.add_on_set_parameters_callback(self._on_parameters)
        node.create_subscription(Twist, f"{robot}/cmd_vel_legacy", self._on_twist, 10)
        node.create_service(Empty, f"{robot}/emergency", self._on_emergency)
        if standin.backend == "cflib":
            node.create_service(Empty, f"{robot}/add_logging", lambda _, done: done)
        self._poses = node.create_publisher(PoseStamped, f"{robot}/pose", 10)

    def _on_parameters(self, parameters: list[Any]) -> SetParametersResult:
        self._standin.parameters |= {p.name.removeprefix(self._prefix): p.value for p in parameters}
        return SetParametersResult(successful=True)

    def _on_emergency(self, request: Empty.Request, response: Empty.Response) -> Empty.Response:
        self._standin.emergency()
        return response

    def _on_twist(self, twist: Twist) -> None:
        self._standin.cmd_vel_legacy(
            twist.linear.x, twist.linear.y, twist.linear.z, twist.angular.z
        )

    def step(self) -> None:
        self._standin.step()
        self._steps += 1
        if self._steps % round(0.01 / STEP) == 0:
            pose = self._standin.airframe.measured().columns()
            self._poses.publish(messages.path(_header("world"), [pose]).poses[0])


def port_of(standin: Copter, node: Node, link: str) -> StandInPort:
    """Return the wires on which a multirotor's stand-in answers at the address `link`."""
    if isinstance(standin, CrazyflieStandIn):
        return CrazyswarmPort(node, standin, link)
    assert isinstance(standin, MavlinkCopter)
    return UdpPort(standin, int(link.rpartition(":")[2]))


class WrenchPort:
    """A free flyer that reports its velocity in the world frame, as Astrobee does."""

    def __init__(self, node: Node, airframe: Airframe, topic: str, source: str) -> None:
        self._airframe, self._wrench, self._heard_at, self._due = airframe, airframe.idle, -1.0, 0.0
        node.create_subscription(WrenchStamped, topic, self._on_wrench, 1)
        self._states = node.create_publisher(Odometry, source, 10)

    def _on_wrench(self, message: WrenchStamped) -> None:
        force, torque = message.wrench.force, message.wrench.torque
        self._airframe.post([force.x, force.y, force.z, torque.x, torque.y, torque.z])

    def step(self) -> None:
        airframe = self._airframe
        for wrench in airframe.delivered():
            self._wrench, self._heard_at = wrench, airframe.time
        airframe.step(
            self._wrench if airframe.time < self._heard_at + _WRENCH_TIMEOUT else airframe.idle
        )
        if airframe.time >= self._due:
            self._due += airframe.vehicle.period
            message, state = Odometry(header=_header("world")), airframe.measured()
            messages.fill_odometry(message, state)
            linear = message.twist.twist.linear
            linear.x, linear.y, linear.z = state.velocity
            self._states.publish(message)
