"""The controller: a lifecycle node that answers each odometry message with a command."""

import math
import sys
import time
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from sensor_msgs.msg import JointState

from symtrack_ros.control.follower import Follower
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.errors import SymtrackError
from symtrack_ros.logs import wire
from symtrack_ros.nodes import messages, references, runtime
from symtrack_ros.nodes.parameters import ControllerParameters
from symtrack_ros.nodes.runtime import ERROR, OK, WARN, Status


class Controller(runtime.Process, LifecycleNode):
    def __init__(self) -> None:
        super().__init__("controller")
        runtime.declare(self, ControllerParameters, read_only=False)  # read anew on configure
        self._follower: Follower | None = None  # while it is active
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
            self._tracker = Tracker(policy, settings.law, settings.yaw_gain, settings.repair_twist)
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
        self._follower = Follower(self._tracker, self._settings.lockstep)
        self._inbox, self._frame = references.Inbox(self._vehicle.channels()), ""  # the odometry's
        self._heard_at = time.monotonic()
        # Subscribing now, and not on configure, fetches the reference that is already out.
        self._inputs = [
            self.create_subscription(Odometry, wire.ODOMETRY, self._on_odometry, runtime.NEWEST),
            self.create_subscription(JointState, wire.SENT_COMMAND, self._on_sent, runtime.NEWEST),
            *references.subscribe(self, self._on_reference),
        ]
        return super().on_activate(state)

    def on_deactivate(self, state: Any) -> TransitionCallbackReturn:
        self._follower = self._unanswered = None
        while self._inputs:
            self.destroy_subscription(self._inputs.pop())
        return super().on_deactivate(state)

    def on_shutdown(self, state: Any) -> TransitionCallbackReturn:
        return self.on_deactivate(state)

    def _on_supervisor(self, wanted: bool) -> None:
        """Between missions its commands are not flown, so its estimate would be wrong."""
        if self._follower and wanted:
            self._follower.start_afresh()

    def _on_sent(self, message: JointState) -> None:
        """A supervisor may blend or replace the command, and the estimator must know."""
        command = wire.command_or_nan(message, list(self._command.name))
        if message.header.stamp == self._command.header.stamp and math.isfinite(sum(command)):
            self._tracker.sent_instead(command)

    def _on_reference(self, half: Any) -> None:
        if self._follower and (piece := self._inbox.add(half)):
            self._follower.schedule.add(*piece)
            if self._unanswered:
                self._on_odometry(self._unanswered)

    def _on_odometry(self, odometry: Odometry) -> None:
        stamp, columns = wire.seconds(odometry.header.stamp), wire.odometry_columns(odometry)
        if not (self._follower and self._follower.accepts(stamp, columns)):
            return
        self._heard_at, self._frame = time.monotonic(), odometry.header.frame_id
        values = self._follower.command(stamp, columns, self._frame == self._inbox.frame)
        self._unanswered = odometry if values is None and self._settings.lockstep else None
        if values is not None:
            self._command.header.stamp = odometry.header.stamp
            if not self._vehicle.turns:
                self._command.header.frame_id = self._frame
            messages.fill_command(self._command, values)
            self._publisher.publish(self._command)

    def _status(self) -> Status:
        if not (follower := self._follower):
            return (ERROR, self._refusal, {}) if self._refusal else (OK, "not active", {})
        details: dict[str, object] = {
            "commands": follower.commands,
            "rejected odometry": follower.rejected,
            "rejected references": self._inbox.rejected,
            "inputs that the tracker could not use": self._tracker.rejected_inputs,
            "geometric fallback steps": self._tracker.fallback_steps,
        }
        if time.monotonic() > self._heard_at + self._settings.odometry_timeout:
            return ERROR, "no usable odometry, so no commands", details
        if self._inbox.problem:
            return ERROR, self._inbox.problem, details
        if self._inbox.frame not in (None, self._frame):
            frames = f"'{self._inbox.frame}' but odometry in '{self._frame}'"
            return ERROR, f"the reference is in {frames}", details
        if follower.holding:
            return WARN, "the reference ran out: holding position", details
        return OK, "tracking" if follower.started else "waiting for a reference", details


def main() -> int:
    return runtime.serve(Controller)


if __name__ == "__main__":
    sys.exit(main())
