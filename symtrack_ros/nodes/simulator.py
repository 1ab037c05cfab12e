"""The simulator: PyBullet behind the topics of a vehicle."""

import math
import os
import sys
import time
from typing import Any

import numpy as np
from nav_msgs.msg import Odometry
from rclpy.duration import Duration
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Vec3
from symtrack_ros.logs import wire
from symtrack_ros.nodes import isolation, messages, runtime
from symtrack_ros.nodes.parameters import SimulatorParameters
from symtrack_ros.nodes.runtime import OK, WARN, Status
from symtrack_ros.simulation.bullet import BulletVehicle
from symtrack_ros.simulation.urdf import urdf_of
from symtrack_ros.vehicles.actions import command_channels
from symtrack_ros.vehicles.plant import TYPICAL_NOISE, Noise, measure

REPEAT_AFTER = 0.2  # s of wall time without an answer, as best-effort odometry can be lost


class SimulatorNode(runtime.Process, Node):
    """In lockstep, time advances only on the command that answers the latest odometry."""

    def __init__(self) -> None:
        isolation.require_confinement(os.environ)
        super().__init__("simulator")
        self._settings = settings = runtime.configure(self, SimulatorParameters)
        vehicle = settings.load_vehicle()
        action = settings.action or vehicle.action
        self._channels, self._period = command_channels(vehicle, action), vehicle.period
        self._vehicle = BulletVehicle(
            vehicle,
            action,
            settings.start_state(),
            settings.floor,
            Vec3(*settings.wind),
            settings.window,
        )
        self._confine = vehicle.confine
        self._noise = settings.noise * np.array(TYPICAL_NOISE)
        self._random = np.random.default_rng(settings.seed)
        self._steps = self._rejected = 0
        self._absent = self._expected = set(filter(None, settings.wait_for.split(",")))
        self._command: list[float] | None = None
        self._answered_at = self._published_at = time.monotonic()

        self._message = Odometry(child_frame_id=messages.BODY_FRAME)
        self._message.header.frame_id = messages.WORLD_FRAME
        self._odometry = self.create_publisher(Odometry, wire.ODOMETRY, runtime.STREAM)
        self._clock_topic = self.create_publisher(Clock, "clock", runtime.NEWEST)
        description = self.create_publisher(String, "robot_description", runtime.LATCHED)
        description.publish(String(data=urdf_of(vehicle)))
        self.create_subscription(JointState, wire.COMMAND, self._on_command, runtime.NEWEST)
        self.create_timer(REPEAT_AFTER / 4, self._on_silence)
        runtime.report_diagnostics(self, self._status)
        self._measure()

    def _measure(self) -> None:
        noise = Noise._make(map(Vec3._make, self._random.normal(0, self._noise).tolist()))
        messages.fill_odometry(self._message, self._confine(measure(self._vehicle.state(), noise)))
        self._message.header.stamp = messages.stamp(round(self._steps * self._period * 1e9))

    def _publish(self) -> None:
        self._odometry.publish(self._message)
        self._clock_topic.publish(Clock(clock=self._message.header.stamp))
        self._published_at = time.monotonic()

    def _on_silence(self) -> None:
        if time.monotonic() > self._answered_at + self._settings.patience:
            absent = ", ".join(sorted(self._absent))
            cause = f"still waiting for {absent}" if absent else "no command came"
            raise SymtrackError(f"gave up after {self._settings.patience:g} s: {cause}")
        waiting = bool(self._absent)
        if waiting and self._odometry.get_subscription_count() >= len(self._expected):
            found = self.get_subscriptions_info_by_topic(self._odometry.topic_name)
            self._absent = self._expected - {each.node_name for each in found}
        if waiting or time.monotonic() > self._published_at + REPEAT_AFTER:
            self._publish()

    def _on_command(self, message: JointState) -> None:
        command = wire.command_or_nan(message, self._channels)
        if not math.isfinite(sum(command)):
            self._rejected += 1
            return
        if self._absent:
            return
        first, self._command = self._command is None, command
        self._answered_at = time.monotonic()
        if not self._settings.real_time:
            if message.header.stamp == self._message.header.stamp:
                self._step()
        elif first:
            self.create_timer(self._period, self._step)

    def _step(self) -> None:
        if self.finished or self._command is None:
            return
        self._vehicle.step(self._command)
        self._steps += 1
        self._measure()
        self._publish()
        self.finished = 0 < self._settings.duration <= self._steps * self._period

    def _status(self) -> Status:
        details: dict[str, object] = {"steps": self._steps, "rejected commands": self._rejected}
        if self._command is None:
            return WARN, f"waiting for a command of {', '.join(self._channels)}", details
        return OK, "real time" if self._settings.real_time else "lockstep", details

    def close(self, executor: Any) -> None:
        if self.finished:
            self._odometry.wait_for_all_acked(Duration(seconds=5))
        self._vehicle.close()
        if self._settings.duration and not self.finished:
            self.get_logger().warning(f"stopped early, at {self._steps * self._period:.2f} s")


def main() -> int:
    return runtime.serve(SimulatorNode)


if __name__ == "__main__":
    sys.exit(main())
