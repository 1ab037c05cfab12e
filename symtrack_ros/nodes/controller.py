"""The controller: a lifecycle node that answers each odometry message with a command."""

import math
import sys
import time
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory, MultiDOFJointTrajectory

from symtrack_ros.control.stamps import StampFilter
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.errors import SymtrackError
from symtrack_ros.logs import wire
from symtrack_ros.nodes import messages, references, runtime
from symtrack_ros.nodes.parameters import ControllerParameters
from symtrack_ros.nodes.runtime import ERROR, OK, WARN, Status
from symtrack_ros.planning.schedule import Schedule
from symtrack_ros.vehicles.state import is_usable

HISTORY = 1.0  # s of past reference that is kept; a clock that goes back further was reset


class Flight:
    """The controller's work while it is active. It sends nothing until it has a reference."""

    def __init__(self, tracker: Tracker, channels: list[str], lockstep: bool) -> None:
        self._tracker, self._lockstep = tracker, lockstep
        self._schedule = Schedule()
        self._inbox, self._odometry_frame = references.Inbox(channels), ""
        self._stamps = StampFilter()
        self._started = self._holding = False
        self._heard_at = time.monotonic()
        self._commands = self._bad_odometry = 0
        tracker.reset()

    def start_afresh(self) -> None:
        """It keeps its reference, and is silent again until that covers the odometry."""
        self._started = False
        self._tracker.reset()

    def add_reference(self, half: MultiDOFJointTrajectory | JointTrajectory) -> None:
        if piece := self._inbox.add(half):
            self._schedule.add(*piece)

    def command(self, odometry: Odometry) -> list[float] | None:
        stamp, columns = wire.seconds(odometry.header.stamp), wire.odometry_columns(odometry)
        before = self._stamps.latest
        if not (is_usable(columns) and (self._lockstep or self._stamps.accept(stamp))):
            self._bad_odometry += 1
            return None
        if stamp < before - HISTORY:
            self._schedule = Schedule()
        self._heard_at = time.monotonic()
        self._schedule.forget_before(stamp - HISTORY)
        self._odometry_frame = odometry.header.frame_id
        reference = self._schedule.at(stamp) if self._odometry_frame == self._inbox.frame else None
        if reference is None and (self._lockstep or not self._started):
            return None
        self._started, self._holding = True, reference is None
        self._commands += 1
        return self._tracker.step_flat(stamp, wire.with_world_velocity(columns), reference)

    def status(self, odometry_timeout: float) -> Status:
        details: dict[str, object] = {
            "commands": self._commands,
            "rejected odometry": self._bad_odometry,
            "rejected references": self._inbox.rejected,
            "inputs that the tracker could not use": self._tracker.rejected_inputs,
            "geometric fallback steps": self._tracker.fallback_steps,
        }
        if time.monotonic() > self._heard_at + odometry_timeout:
            return ERROR, "no usable odometry, so no commands", details
        if self._inbox.problem:
            return ERROR, self._inbox.problem, details
        if self._inbox.frame not in (None, self._odometry_frame):
            frames = f"'{self._inbox.frame}' but odometry in '{self._odometry_frame}'"
            return ERROR, f"the reference is in {frames}", details
        if self._holding:
            return WARN, "the reference ran out: holding position", details
        return OK, "tracking" if self._started else "waiting for a reference", details


class Controller(LifecycleNode, runtime.Process):
    def __init__(self) -> None:
        super().__init__("controller")
        runtime.declare(self, ControllerParameters, read_only=False)  # read anew on configure
        self._flight: Flight | None = None
        self._inputs: list[Any] = []
        self._unanswered: Odometry | None = None
        self._refusal, self._announce = "", runtime.announcer(self)
        self._publisher = self.create_lifecycle_publisher(JointState, wire.COMMAND, runtime.STREAM)
        runtime.report_diagnostics(self, self._status)
        runtime.follow_supervisor(self, self._on_supervisor)
        if runtime.read(self, ControllerParameters).autostart:
            if self.trigger_configure() != TransitionCallbackReturn.SUCCESS:
                raise SymtrackError("could not be configured")
            self.trigger_activate()

    def on_configure(self, state: Any) -> TransitionCallbackReturn:
        try:
            self._settings = settings = runtime.read(self, ControllerParameters)
            policy = settings.load_policy()
            self._tracker = Tracker(policy, settings.law, settings.yaw_gain)
        except (SymtrackError, OSError) as error:
            self._refusal = str(error)
            self.get_logger().error(self._refusal)
            return TransitionCallbackReturn.FAILURE
        self._refusal, self._vehicle = "", policy.info.vehicle
        self._announce(settings, policy=policy.identity())
        self._command = JointState(name=policy.info.channels)
        self._command.header.frame_id = messages.BODY_FRAME
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: Any) -> TransitionCallbackReturn:
        self._flight = Flight(self._tracker, self._vehicle.channels(), self._settings.lockstep)
        # Subscribing now, and not on configure, fetches the reference that is already out.
        self._inputs = [
            self.create_subscription(Odometry, wire.ODOMETRY, self._on_odometry, runtime.NEWEST),
            self.create_subscription(JointState, wire.SENT_COMMAND, self._on_sent, runtime.NEWEST),
            *references.subscribe(self, self._on_reference),
        ]
        return super().on_activate(state)

    def on_deactivate(self, state: Any) -> TransitionCallbackReturn:
        self._flight = self._unanswered = None
        while self._inputs:
            self.destroy_subscription(self._inputs.pop())
        return super().on_deactivate(state)

    def on_shutdown(self, state: Any) -> TransitionCallbackReturn:
        return self.on_deactivate(state)

    def _on_supervisor(self, wanted: bool) -> None:
        """Between missions its commands are not flown, so its estimate would be wrong."""
        if self._flight and wanted:
            self._flight.start_afresh()

    def _on_sent(self, message: JointState) -> None:
        """A supervisor may blend or replace the command, and the estimator must know."""
        command = wire.command_or_nan(message, list(self._command.name))
        if message.header.stamp == self._command.header.stamp and math.isfinite(sum(command)):
            self._tracker.sent_instead(command)

    def _on_reference(self, half: Any) -> None:
        if self._flight:
            self._flight.add_reference(half)
            if self._unanswered:
                self._on_odometry(self._unanswered)

    def _on_odometry(self, odometry: Odometry) -> None:
        values = self._flight.command(odometry) if self._flight else None
        self._unanswered = odometry if values is None and self._settings.lockstep else None
        if values is not None:
            self._command.header.stamp = odometry.header.stamp
            if not self._vehicle.turns:
                self._command.header.frame_id = odometry.header.frame_id
            messages.fill_command(self._command, values)
            self._publisher.publish(self._command)

    def _status(self) -> Status:
        if self._flight:
            return self._flight.status(self._settings.odometry_timeout)
        return (ERROR, self._refusal, {}) if self._refusal else (OK, "not active", {})


def main() -> int:
    return runtime.serve(Controller)


if __name__ == "__main__":
    sys.exit(main())
