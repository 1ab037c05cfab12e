"""The planner: publishes a reference ahead of time, on the odometry's own clock."""

import math
import sys
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry, Path
from rclpy.node import Node
from rclpy.time import Time
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory, MultiDOFJointTrajectory

from symtrack_ros.control.stamps import CONVINCING
from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Quaternion
from symtrack_ros.logs import wire
from symtrack_ros.nodes import messages, runtime
from symtrack_ros.nodes.parameters import PlannerParameters
from symtrack_ros.nodes.runtime import OK, WARN, Status
from symtrack_ros.planning import replanning
from symtrack_ros.planning.mission import Mission, load_mission
from symtrack_ros.planning.plan import Plan
from symtrack_ros.planning.planner import approaching, plan_mission, plan_under
from symtrack_ros.vehicles.state import ATTITUDE, is_usable

SPACING = 10_000_000  # ns between reference points
POINTS = 10  # per piece: few, so that reading one never holds a command up for long
LEAD = 200_000_000  # ns of hover before the mission, in which the first pieces travel
PATH_POINTS = 1000  # of each path for RViz
TRAIL_EVERY = 50_000_000  # ns between points of the flown path
SWITCH_LEAD, SWITCH_MARGIN = 100_000_000, 30_000_000  # ns ahead: when planning; when publishing
POSES_PER_SECOND = 500  # of a path, that can be planned well within each second of the horizon


class Change(NamedTuple):
    """A new plan that has been asked for."""

    make: Callable[[Plan, float], Plan]  # from the plan and the time in it
    lead: int = SWITCH_LEAD
    plan: Plan | None = None
    at: int = 0  # ns


class Planner(runtime.Process, Node):
    def __init__(self) -> None:
        super().__init__("planner")
        self._settings = settings = runtime.configure(self, PlannerParameters)
        self._mission = load_mission(settings.mission) if settings.mission else Mission(hold=1e-3)
        self._mission = self._mission.airborne() if settings.supervised else self._mission
        self._plan = self._mission_plan = plan_mission(self._mission, settings.load_vehicle())
        self._plan.require_rest()
        replanning.stop(self._plan, 0.0)  # so that the first change in flight is as quick as any
        self._channels = self._plan.vehicle.channels()
        self._took_off_from = math.inf  # m
        self._shown: Plan | None = None
        self._change: Change | None = None
        self._refusal = ""  # of the latest goal
        self._odometry: Odometry | None = None
        self._now = self._trail_at = 0  # ns, by the odometry's stamps
        self._started_at: int | None = None  # ns, the plan's time zero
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
        self.create_service(Trigger, "~/stop", self._on_stop)
        self.create_subscription(PoseStamped, "~/goal", lambda g: self._on_goal(g.header, [g]), 1)
        self.create_subscription(Path, "~/path", lambda p: self._on_goal(p.header, p.poses), 1)
        self.create_timer(0.5, self._show_paths)
        runtime.report_diagnostics(self, self._status)
        runtime.follow_supervisor(self, self._on_supervisor)

    def _on_odometry(self, odometry: Odometry) -> None:
        now = Time.from_msg(odometry.header.stamp).nanoseconds
        ahead = 1e-9 * (self._published_to - now) / self._settings.horizon  # usually 0 to 1
        self._strays = 0 if self._started_at is None or -1 < ahead < 2.5 else self._strays + 1
        if self._strays >= CONVINCING:  # going on would make the reference jump with the clock
            self._started_at, self._change, self._autostart = None, None, False
            self._waiting_for = "stopped, as the odometry's time jumped; the controller holds"
        elif self._strays:
            return
        first, self._odometry, self._now = self._odometry is None, odometry, now
        if self._autostart and self._started_at is None:
            self._waiting_for = self._start()
        self._take_change()
        self._publish_ahead()
        self._plan_change()
        if first:
            self._show_paths()
        if abs(self._now - self._trail_at) >= TRAIL_EVERY:
            self._trail_at = self._now
            self._trail.append(wire.odometry_columns(odometry))

    def _on_supervisor(self, wanted: bool) -> None:
        if not wanted:
            self._started_at, self._change, self._autostart = None, None, False
            self._waiting_for = "stopped, as the supervisor has left the mission"

    def _on_start(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.message = self._start()
        response.success = not response.message
        return response

    def _on_stop(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.success, self._autostart = True, False
        if self._started_at is not None:
            self._change = Change(replanning.stop)
            self._plan_change()
        return response

    def _on_goal(self, header: Header, poses: list[PoseStamped]) -> None:
        most = int(POSES_PER_SECOND * self._settings.horizon)
        if self._started_at is None or self._odometry is None:
            return self._refuse("the planner has not been started")
        if self._change and self._change.make is replanning.stop:
            return self._refuse("it came together with a stop")
        if header.frame_id != (frame := self._odometry.header.frame_id):
            return self._refuse(f"it is in '{header.frame_id}', and the odometry in '{frame}'")
        if not 0 < len(poses) <= most:
            return self._refuse(f"a path has 1 to {most} poses")
        goals = [wire.pose_columns(each.pose.position, each.pose.orientation) for each in poses]
        asked_at, reach = self._elapsed(), self._settings.start_tolerance

        def make(plan: Plan, time: float) -> Plan:
            return replanning.replan(
                plan, time, replanning.ahead(plan, asked_at, time, goals, reach)
            )

        earlier, self._change = self._change, Change(make)
        self._plan_change()
        self._change = self._change or earlier

    def _refuse(self, reason: str) -> None:
        self._refusal = f"a goal was refused: {reason}"
        self.get_logger().warning(self._refusal)

    def _plan_change(self) -> None:
        if not self._change or self._change.plan or self._started_at is None:
            return
        at = max(min(self._now + self._change.lead, self._published_to), self._started_at)
        try:
            plan = self._change.make(self._plan, 1e-9 * (at - self._started_at))
        except SymtrackError as error:
            self._change = None
            self._refuse(str(error))
        else:
            self._change, self._refusal = self._change._replace(plan=plan, at=at), ""

    def _take_change(self) -> None:
        """Only odometry that came after the planning shows whether its switch is still ahead."""
        if not (change := self._change) or not change.plan:
            return
        if self._now + SWITCH_MARGIN <= change.at or change.at >= self._published_to:
            self._plan, self._change = change.plan, None
            self._started_at = self._published_to = change.at
        else:
            self._change = Change(change.make, 3 * change.lead)

    def _elapsed(self) -> float:
        """Seconds into the plan; infinite before the first start."""
        return math.inf if self._started_at is None else 1e-9 * (self._now - self._started_at)

    def _start(self) -> str:
        """Return the reason for refusing, if there is one."""
        if self._odometry is None:
            return "there is no odometry yet"
        if self._change or self._elapsed() < self._plan.duration:
            return "the mission is under way"
        here, plan = wire.odometry_columns(self._odometry), self._mission_plan
        if not is_usable(here):
            return "the odometry is not finite, or has no attitude"
        first = self._mission.each_step()[0]
        if first.takeoff and here[2] > self._took_off_from + self._settings.start_tolerance:
            return "the mission opens with a take-off, and the vehicle is still in the air"
        try:
            pose = replanning.waypoint_at(
                plan, [*here[:3], *Quaternion(*here[ATTITUDE]).normalized()]
            )
            if first.begins_anywhere and not self._mission.start:
                plan = plan_under(plan.rules, pose)
            elif 0 < math.dist(here[:3], plan.curve.pieces[0, 0, :3]) <= self._settings.approach:
                plan = approaching(plan, pose)
        except SymtrackError as error:
            return str(error)
        there = plan.sample(np.zeros(1))[0].tolist()
        gap, vehicle = math.dist(here[:3], there[:3]), plan.vehicle
        if not gap <= self._settings.start_tolerance:
            return (
                f"the vehicle is {gap:.2f} m from the mission's start, over start_tolerance "
                f"({self._settings.start_tolerance:g} m)"
            )
        angle = (Quaternion(*here[ATTITUDE]).inverse() * Quaternion(*there[ATTITUDE])).log().norm()
        if vehicle.turns and not vehicle.gravity and angle > self._settings.start_angle_tolerance:
            return (
                f"the vehicle is turned {angle:.2f} rad from the mission's start, over "
                f"start_angle_tolerance ({self._settings.start_angle_tolerance:g} rad)"
            )
        self._plan, self._started_at, self._published_to = plan, self._now + LEAD, self._now
        self._took_off_from = min(self._took_off_from, here[2])
        self._waiting_for = self._refusal = ""
        return ""

    def _publish_ahead(self) -> None:
        if self._started_at is None or self._odometry is None:
            return
        while self._published_to < self._now + 1e9 * self._settings.horizon:
            offsets = self._published_to - self._started_at + SPACING * np.arange(POINTS)
            rows = self._plan.sample(1e-9 * offsets).tolist()
            frame = self._odometry.header.frame_id
            header = Header(stamp=messages.stamp(self._published_to), frame_id=frame)
            states, actions = messages.reference_piece(header, SPACING, rows, self._channels)
            self._states.publish(states)
            self._actions.publish(actions)
            self._published_to += SPACING * POINTS

    def _show_paths(self) -> None:
        if self._odometry and self._shown is not self._plan:
            self._shown, outline = self._plan, self._plan.outline(PATH_POINTS).tolist()
            self._planned.publish(messages.path(self._odometry.header, outline))
        if self._odometry and self._flown.get_subscription_count():
            self._flown.publish(messages.path(self._odometry.header, self._trail))

    def _status(self) -> Status:
        details: dict[str, object] = {wire.PLAN_DURATION: f"{self._plan.duration:.2f}"}
        if problem := "; ".join(filter(None, (self._waiting_for, self._refusal))):
            return WARN, problem, details
        details[wire.PLAN_ELAPSED] = f"{self._elapsed():.2f}"
        over = self._elapsed() > self._plan.duration
        return OK, "finished: holding the last point" if over else "flying", details


def main() -> int:
    return runtime.serve(Planner)


if __name__ == "__main__":
    sys.exit(main())
