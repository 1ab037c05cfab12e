"""The planner: publishes a mission's reference ahead of time, on the odometry's own clock."""

import math
import sys
from collections import deque

import numpy as np
from nav_msgs.msg import Odometry, Path
from rclpy.node import Node
from rclpy.time import Time
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory, MultiDOFJointTrajectory

from symtrack_ros.control.stamps import CONVINCING
from symtrack_ros.geometry import Quaternion
from symtrack_ros.logs import wire
from symtrack_ros.nodes import messages, runtime
from symtrack_ros.nodes.parameters import PlannerParameters
from symtrack_ros.nodes.runtime import OK, WARN, Status
from symtrack_ros.planning.mission import load_mission
from symtrack_ros.planning.plan import plan_mission
from symtrack_ros.vehicles.state import is_usable

SPACING = 10_000_000  # ns between reference points
POINTS = 10  # per piece: few, so that reading one never holds a command up for long
LEAD = 0.2  # s of hover before the mission, in which the first pieces travel
PATH_POINTS = 1000  # of each path for RViz
TRAIL_EVERY = 50_000_000  # ns between points of the flown path


class Planner(Node, runtime.Process):
    def __init__(self) -> None:
        super().__init__("planner")
        runtime.declare(self, PlannerParameters)
        self._settings = settings = runtime.read(self, PlannerParameters)
        self._plan = plan_mission(load_mission(settings.mission), settings.load_vehicle())
        self._channels = self._plan.vehicle.channels()
        outline = self._plan.outline()
        self._outline = outline[:: 1 + len(outline) // PATH_POINTS].tolist()
        self._odometry: Odometry | None = None
        self._now = self._trail_at = 0  # ns, by the odometry's stamps
        self._started_at: int | None = None
        self._strays = 0  # stamps in a row that are far from what has been published
        self._published_to, self._autostart = 0, settings.autostart
        self._trail: deque[list[float]] = deque(maxlen=PATH_POINTS)
        self._waiting_for = "waiting for odometry" if settings.autostart else "waiting for ~/start"

        self._states = self.create_publisher(
            MultiDOFJointTrajectory, wire.REFERENCE, runtime.PIECES
        )
        self._actions = self.create_publisher(
            JointTrajectory, wire.REFERENCE_ACTION, runtime.PIECES
        )
        self._planned = self.create_publisher(Path, wire.PLANNED_PATH, runtime.LATCHED)
        self._flown = self.create_publisher(Path, "flown_path", 1)
        self.create_subscription(Odometry, wire.ODOMETRY, self._on_odometry, runtime.NEWEST)
        self.create_service(Trigger, "~/start", self._on_start)
        self.create_timer(0.5, self._show_trail)
        runtime.report_diagnostics(self, self._status)

    def _on_odometry(self, odometry: Odometry) -> None:
        now = Time.from_msg(odometry.header.stamp).nanoseconds
        ahead = 1e-9 * (self._published_to - now) / self._settings.horizon  # usually 0 to 1
        self._strays = 0 if self._started_at is None or -1 < ahead < 2.5 else self._strays + 1
        if self._strays >= CONVINCING:  # going on would make the reference jump with the clock
            self._started_at, self._autostart = None, False
            self._waiting_for = "stopped, as the odometry's time jumped; the controller holds"
        elif self._strays:
            return
        first, self._odometry, self._now = self._odometry is None, odometry, now
        if self._autostart and self._started_at is None:
            self._waiting_for = self._start()
        self._publish_ahead()
        if first:
            self._planned.publish(messages.path(odometry.header, self._outline))
        if abs(self._now - self._trail_at) >= TRAIL_EVERY:
            self._trail_at = self._now
            self._trail.append(wire.odometry_columns(odometry))

    def _on_start(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.message = self._start()
        response.success = not response.message
        return response

    def _elapsed(self) -> float:
        """Seconds into the mission; infinite before the first start."""
        return (
            math.inf if self._started_at is None else 1e-9 * (self._now - self._started_at) - LEAD
        )

    def _start(self) -> str:
        """Return the reason for refusing, if there is one."""
        if self._odometry is None:
            return "there is no odometry yet"
        if self._elapsed() < self._plan.duration:
            return "the mission is under way"
        here, there = wire.odometry_columns(self._odometry), self._outline[0]
        gap, vehicle = math.dist(here[:3], there[:3]), self._plan.vehicle
        if not is_usable(here):
            return "the odometry is not finite, or has no attitude"
        if not gap <= self._settings.start_tolerance:
            return (
                f"the vehicle is {gap:.2f} m from the mission's start, over start_tolerance "
                f"({self._settings.start_tolerance:g} m)"
            )
        angle = (Quaternion(*here[3:7]).inverse() * Quaternion(*there[3:7])).log().norm()
        if vehicle.turns and not vehicle.gravity and angle > self._settings.start_angle_tolerance:
            return (
                f"the vehicle is turned {angle:.2f} rad from the mission's start, over "
                f"start_angle_tolerance ({self._settings.start_angle_tolerance:g} rad)"
            )
        self._started_at = self._published_to = self._now
        self._waiting_for = ""
        return ""

    def _publish_ahead(self) -> None:
        if self._started_at is None or self._odometry is None:
            return
        while self._published_to < self._now + 1e9 * self._settings.horizon:
            offsets = self._published_to - self._started_at + SPACING * np.arange(POINTS)
            rows = self._plan.sample(1e-9 * offsets - LEAD).tolist()
            frame = self._odometry.header.frame_id
            header = Header(stamp=messages.stamp(self._published_to), frame_id=frame)
            states, actions = messages.reference_piece(header, SPACING, rows, self._channels)
            self._states.publish(states)
            self._actions.publish(actions)
            self._published_to += SPACING * POINTS

    def _show_trail(self) -> None:
        if self._odometry and self._flown.get_subscription_count():
            self._flown.publish(messages.path(self._odometry.header, self._trail))

    def _status(self) -> Status:
        details: dict[str, object] = {"duration s": f"{self._plan.duration:.2f}"}
        if self._waiting_for:
            return WARN, self._waiting_for, details
        details["elapsed s"] = f"{self._elapsed():.2f}"
        over = self._elapsed() > self._plan.duration
        return OK, "finished: holding the last point" if over else "flying", details


def main() -> int:
    return runtime.serve(Planner)


if __name__ == "__main__":
    sys.exit(main())
