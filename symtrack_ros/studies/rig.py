"""A rehearsal in one process, on a virtual clock: the same logic and wire bytes, with no ROS."""

from collections.abc import Callable, Sequence

import numpy as np

from symtrack_ros.autopilots.crazyflie import NAMES, Crazyflie
from symtrack_ros.autopilots.link import Link, Sample
from symtrack_ros.autopilots.mavlink import MavlinkLink
from symtrack_ros.autopilots.registry import link_class
from symtrack_ros.autopilots.wiring import Backend
from symtrack_ros.control.policy import Policy
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.planning.plan import Plan
from symtrack_ros.planning.planner import approaching
from symtrack_ros.planning.replanning import waypoint_at
from symtrack_ros.planning.schedule import ReferenceBuffer
from symtrack_ros.safety.phases import Phase
from symtrack_ros.safety.settings import Safeguards
from symtrack_ros.safety.supervisor import Supervisor
from symtrack_ros.simulation.standins.airframe import STEP, Airframe
from symtrack_ros.simulation.standins.catalog import make_standin
from symtrack_ros.simulation.standins.copter import Copter
from symtrack_ros.simulation.standins.crazyflie import CrazyflieStandIn
from symtrack_ros.simulation.standins.mavlink import MavlinkCopter
from symtrack_ros.vehicles import Multirotor
from symtrack_ros.vehicles.state import POSE, State


class Cable:
    """The link's end of a wire to a MAVLink stand-in."""

    def __init__(self, standin: MavlinkCopter) -> None:
        self.write, self._outbox = standin.receive, standin.outbox

    def recv(self, most: int) -> bytes:
        data = b"".join(self._outbox)
        self._outbox.clear()
        return data


class Radio:
    """A Crazyswarm2 server that is no more than its stand-in."""

    def __init__(self, standin: CrazyflieStandIn) -> None:
        self._standin, self.publish, self.emergency = (
            standin,
            standin.cmd_vel_legacy,
            standin.emergency,
        )

    def backend(self) -> Backend:
        return "cpp" if self._standin.backend == "cpp" else "cflib"

    def parameters(self) -> dict[str, float]:
        return {name: x for name, x in self._standin.parameters.items() if name in NAMES}

    def set_parameters(self, values: dict[str, float]) -> bool:
        self._standin.parameters |= values
        return True


def connected(
    autopilot: str, airframe: Airframe, vehicle: Multirotor, backend: Backend = "cpp"
) -> tuple[Copter, Link]:
    """Return a stand-in, and a link to it that needs neither a socket nor ROS."""
    standin = make_standin(autopilot, airframe, vehicle, backend, vehicle.max_thrust)
    if isinstance(standin, CrazyflieStandIn):
        return standin, Crazyflie(Radio(standin), vehicle, backend, vehicle.max_thrust)
    kind = link_class(autopilot)
    assert isinstance(standin, MavlinkCopter)
    assert issubclass(kind, MavlinkLink)
    return standin, kind(Cable(standin), vehicle, 1, None)


class Rig:
    """Faults go in by replacing `sensing` and `answering`, and by clearing the `_alive` flags."""

    def __init__(
        self, standin: Copter, link: Link, policy: Policy, plan: Plan, safeguards: Safeguards
    ) -> None:
        self.standin, self.link, self.airframe = standin, link, standin.airframe
        self.supervisor, self._mission = Supervisor(policy, link, safeguards), plan
        self._controller = Tracker(policy, yaw_gain=safeguards.yaw_gain, repair_twist=False)
        self._schedule = ReferenceBuffer()
        self.sensing: Callable[[list[Sample]], list[Sample]] = list
        self.answering: Callable[[list[float]], Sequence[float] | None] = list
        self.planner_alive = self.supervisor_alive = True
        self.plan, self.started_at, self._published_to = plan, np.inf, np.inf
        self._steps = 0
        self.blind_until = -np.inf  # s, while a fault leaves no way to know the vehicle's state
        self.supervisor.commands.on_send = lambda stamp, command: self._controller.sent_instead(
            command
        )
        self.errors: list[float] = []  # m, true, at each step of tracking

    @property
    def now(self) -> float:
        return self.airframe.time

    def step(self) -> None:
        self.standin.step()
        self._steps += 1
        if not self.supervisor_alive:
            return
        now, supervisor, samples = self.now, self.supervisor, self.link.poll(self.now)
        if not self.link.supplies_odometry:  # motion capture's poses, at 100 Hz
            due = self._steps % round(0.01 / STEP) == 0
            samples = [Sample(now + 1.8e9, *self.airframe.measured()[:2])] if due else []
        for sample in self.sensing(samples):
            supervisor.measure(sample, now)
        if step := supervisor.tick(now):
            self._publish_ahead()
            self._control(*step)

    def _publish_ahead(self) -> None:
        while self.planner_alive and self._published_to < self.now + 1.0:
            times = self._published_to + 0.01 * np.arange(20)
            rows = self.plan.sample(times - self.started_at).tolist()
            self._schedule.add(times.tolist(), rows)
            self.supervisor.add_reference(times.tolist(), rows)
            self._published_to += 0.2

    def _control(self, stamp: float, state: State) -> None:
        if self.supervisor.phase is not Phase.TRACKING:
            self._controller.reset()
        elif row := self._schedule.at(stamp):
            self.errors.append(
                float(np.linalg.norm(np.subtract(self.airframe.state.position, row[:3])))
            )
            if command := self.answering(self._controller.step_flat(stamp, state.columns(), row)):
                self.supervisor.commands.answer(stamp, command, self.now)

    def run(self, seconds: float, until: Callable[[], object] = bool) -> bool:
        """Whether `until` came true in that time."""
        end = self.now + seconds
        while self.now < end:
            self.step()
            if until():
                return True
        return False

    def reach(self, phase: Phase, seconds: float) -> bool:
        """It gives up at a new fault."""
        supervisor, faults = self.supervisor, len(self.supervisor.faults)
        self.run(seconds, lambda: supervisor.phase is phase or len(supervisor.faults) > faults)
        return supervisor.phase is phase

    def start_mission(self) -> str:
        refusal, state = self.supervisor.track(self.now), self.supervisor.odometer.state
        if state and not refusal:
            self.plan = approaching(
                self._mission, waypoint_at(self._mission, state.columns()[POSE])
            )
            self._published_to, self.started_at = self.now, self.now + 0.2
        return refusal

    def change_plan(self, make: Callable[[Plan, float], Plan]) -> None:
        """As the planner does for a goal."""
        switch = self.now + 0.1
        self.plan, self.started_at = make(self.plan, switch - self.started_at), switch
        self._published_to = switch

    def begin_takeoff(self) -> str:
        """Check, arm and spin up, as an operator would. Return what went wrong."""
        self.run(1.1)
        arm, take_off = self.supervisor.arm, self.supervisor.take_off
        return self._ask(arm, Phase.READY) or self._ask(take_off, Phase.SPINNING_UP)

    def begin_mission(self) -> str:
        """Let the take-off end, and start the mission. Return what went wrong."""
        return self._await(Phase.HOLDING) or self._ask(
            lambda now: self.start_mission(), Phase.TRACKING
        )

    def launch(self) -> str:
        return self.begin_takeoff() or self.begin_mission()

    def _ask(self, request: Callable[[float], str], phase: Phase) -> str:
        return request(self.now) or self._await(phase)

    def _await(self, phase: Phase) -> str:
        if self.reach(phase, 30.0) or self.supervisor.fault:
            return self.supervisor.fault
        return f"it never reached {phase.name}"
