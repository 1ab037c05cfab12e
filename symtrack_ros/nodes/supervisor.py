"""The supervisor: the one node that talks to the vehicle."""

import math
import signal
import sys
from collections.abc import Callable
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger
from trajectory_msgs.msg import MultiDOFJointTrajectory

from symtrack_ros.autopilots.link import Finding, Sample
from symtrack_ros.logs import wire
from symtrack_ros.nodes import messages, references, runtime
from symtrack_ros.nodes.bridge import Bridge
from symtrack_ros.nodes.parameters import SupervisorParameters
from symtrack_ros.nodes.runtime import ERROR, OK, WARN, Status
from symtrack_ros.safety import supervisor
from symtrack_ros.safety.phases import FLYING, LET_GO, Phase

_EXPECTED = dict.fromkeys([wire.ODOMETRY, wire.COMMAND, wire.REFERENCE], 1)  # publishers
_GOAL_PERIOD = 0.045  # s between the points of its own reference that it publishes
_LAST_WORDS = 7.0  # s for which it waits, once on the ground, for the autopilot to disarm


class SupervisorNode(runtime.Process, Node):
    def __init__(self) -> None:
        super().__init__("supervisor")
        settings = runtime.configure(self, SupervisorParameters)
        policy = settings.load_policy()
        self._bridge = Bridge(self, settings, policy.info.vehicle, self._on_sample)
        self._logic = logic = supervisor.Supervisor(
            policy, self._bridge.link, settings, self._graph_findings
        )
        self._channels = policy.info.channels
        self._inbox = references.Inbox(policy.info.vehicle.channels())
        self._shown: object = None
        self._stamp, self._closing, self._planner_said = 0.0, False, ""

        self._message = Odometry(child_frame_id=messages.BODY_FRAME)
        self._message.header.frame_id = messages.WORLD_FRAME
        self._sent = JointState(name=self._channels)
        self._odometry = self.create_publisher(Odometry, wire.ODOMETRY, runtime.STREAM)
        self._commands = self.create_publisher(JointState, wire.SENT_COMMAND, runtime.STREAM)
        self._goals = self.create_publisher(
            MultiDOFJointTrajectory, wire.SUPERVISOR_REFERENCE, runtime.STREAM
        )
        self._goal_at = -math.inf
        self._states = self.create_publisher(
            DiagnosticArray, wire.SUPERVISOR_STATUS, runtime.PIECES
        )
        self.create_subscription(JointState, wire.COMMAND, self._on_command, runtime.NEWEST)
        references.subscribe(self, self._on_reference)
        self._planner: Any = self.create_client(Trigger, "planner/start")
        self._serve("arm", logic.arm)
        self._serve("takeoff", logic.take_off)
        self._serve("track", self._track)
        self._serve("hold", logic.hold)
        self._serve("land", logic.land)
        self._serve("disarm", logic.disarm)
        self._serve("emergency_stop", logic.emergency_stop)
        logic.commands.on_send = self._on_send
        self._bridge.every_tick(self._tick)
        runtime.report_diagnostics(self, self._status)

    def _serve(self, name: str, request: Callable[[float], str]) -> None:
        def handle(_: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
            barred = self._closing and name not in ("land", "emergency_stop")
            response.message = (
                "it is landing, to shut down" if barred else request(self._bridge.now())
            )
            response.success = not response.message
            return response

        self.create_service(Trigger, f"~/{name}", handle)

    def _graph_findings(self) -> list[Finding]:
        return self._bridge.findings(_EXPECTED)

    def _track(self, now: float) -> str:
        def note(future: Any) -> None:
            self._planner_said = future.result().message

        if not (refusal := self._logic.track(now)) and self._planner.service_is_ready():
            self._planner.call_async(Trigger.Request()).add_done_callback(note)
        return refusal

    def _on_sample(self, sample: Sample, now: float) -> None:
        self._logic.measure(sample, now)

    def _on_reference(self, half: Any) -> None:
        if (piece := self._inbox.add(half)) and self._inbox.frame == messages.WORLD_FRAME:
            self._logic.add_reference(*piece)

    def _on_command(self, message: JointState) -> None:
        command = wire.command_or_nan(message, self._channels)
        self._logic.commands.answer(wire.seconds(message.header.stamp), command, self._bridge.now())

    def _on_send(self, stamp: float, command: Any) -> None:
        self._sent.header.stamp = messages.stamp(round(stamp * 1e9))
        messages.fill_command(self._sent, command)
        self._commands.publish(self._sent)

    def _tick(self, now: float) -> None:
        if step := self._logic.tick(now):
            self._message.header.stamp = messages.stamp(round(step[0] * 1e9))
            messages.fill_odometry(self._message, step[1])
            self._odometry.publish(self._message)
            if step[0] > self._goal_at + _GOAL_PERIOD and (goal := self._logic.own_goal()):
                piece, _ = messages.reference_piece(self._message.header, 0, [goal], [])
                self._goals.publish(piece)
                self._goal_at = step[0]
        logic = self._logic
        showing = logic.phase, len(logic.faults), logic.arbiter.failure, logic.guidance.joining
        if showing != self._shown or now > self._stamp + 0.5:
            status = self._status(checked=False)
            self._states.publish(
                runtime.diagnostics(self, status, messages.stamp(round(now * 1e9)))
            )
            if showing != self._shown:
                self.get_logger().info(status[1])
            self._shown, self._stamp = showing, now

    def _status(self, checked: bool = True) -> Status:
        logic, (state, detail) = self._logic, self._logic.phase.value
        detail = "joining" if logic.guidance.joining else detail
        by_policy = logic.phase is Phase.TRACKING and not logic.arbiter.failure
        details: dict[str, object] = {
            "state": state,
            "detail": detail,
            "controller": "policy" if by_policy else "geometric",
            "faults": logic.fault,
            "policy fault": logic.arbiter.failure,
            "rejected odometry": logic.odometer.rejected,
        }
        problems = [logic.fault, logic.arbiter.failure, self._inbox.problem]
        problems += [self._planner_said] * (logic.phase is Phase.HOLDING)
        if checked and logic.phase is Phase.DISARMED:
            problems += [
                str(each) for each in logic.findings(self._bridge.now()) if not each.passed
            ]
        summary = ": ".join(filter(None, [state, detail, "; ".join(filter(None, problems))]))
        level = WARN if any(problems) else OK
        return ERROR if logic.phase is Phase.STOPPED else level, summary, details

    def close(self, executor: Any) -> None:
        """Asked to end, it lands first. After an error it hands over at once."""
        logic, self._closing = self._logic, True
        if sys.exc_info()[0]:
            if logic.phase in FLYING:
                logic.hand_over(self._bridge.now())
            return
        logic.land(self._bridge.now())
        aloft_at = self._bridge.now()
        while (
            logic.phase not in LET_GO | {Phase.DISARMED}
            and self._bridge.now() < aloft_at + _LAST_WORDS
        ):
            executor.spin_once(timeout_sec=0.1)
            if logic.phase in FLYING or logic.phase is Phase.SINKING:
                aloft_at = self._bridge.now()


def main() -> int:
    return runtime.serve(SupervisorNode, signal.SIGTSTP)  # Ctrl-Z would leave it in the air


if __name__ == "__main__":
    sys.exit(main())
