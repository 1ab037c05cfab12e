"""The least that a Python node can do: answer each odometry message with an empty command."""

import sys

from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import JointState

from symtrack_ros.nodes import runtime


class Echo(runtime.Process, Node):
    def __init__(self) -> None:
        super().__init__("echo")
        self._reply = JointState()
        self._publisher = self.create_publisher(JointState, "command", runtime.STREAM)
        self.create_subscription(Odometry, "odometry", self._answer, runtime.NEWEST)

    def _answer(self, odometry: Odometry) -> None:
        self._reply.header.stamp = odometry.header.stamp
        self._publisher.publish(self._reply)


if __name__ == "__main__":
    sys.exit(runtime.serve(Echo))
