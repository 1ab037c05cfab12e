"""Decides who flies the vehicle, and whether anyone does.

Each control step has three parts: it gathers the `Situation`, answers the first fault that the
`RULES` find, and steps the `StateMachine`. docs/supervisor.md has the tables.
"""

from collections.abc import Callable, Sequence

from symtrack_ros.autopilots.link import Finding, Link, Sample
from symtrack_ros.control.policy import Policy
from symtrack_ros.safety.cadence import Cadence
from symtrack_ros.safety.checks import automatic_checks, place_findings
from symtrack_ros.safety.machine import StateMachine
from symtrack_ros.safety.monitors.base import Monitor, Watched
from symtrack_ros.safety.monitors.odometry import OdometryLost
from symtrack_ros.safety.phases import FLYING, LANDING, LET_GO, Phase
from symtrack_ros.safety.rules import Monitors, Response
from symtrack_ros.safety.settings import Safeguards
from symtrack_ros.safety.situation import Situation
from symtrack_ros.vehicles.state import REST, STATE, State


class Supervisor:
    """All times are seconds on one monotonic clock. A request returns why it was refused, or ""."""

    def __init__(
        self,
        policy: Policy,
        link: Link,
        safeguards: Safeguards,
        more_checks: Callable[[], list[Finding]] = list,
    ) -> None:
        self.link, self.vehicle, self.safeguards = link, policy.info.vehicle, safeguards
        self._machine = machine = StateMachine(policy, link, safeguards)
        self.odometer, self.commands = machine.odometer, machine.commands
        self.arbiter = machine.commands.arbiter
        self.faults: list[str] = []  # of this flight
        self.guidance, self._fallback = machine.guidance, machine.fallback
        self._info, self._more_checks = policy.info, more_checks
        self._watched = Watched(self.vehicle, safeguards, link, self.odometer, self.guidance)
        self._monitors, self._cadence = Monitors(self._watched), Cadence(self.vehicle.period)

    @property
    def phase(self) -> Phase:
        return self._machine.phase

    @property
    def fault(self) -> str:
        return "; then ".join(self.faults)

    def own_goal(self) -> Sequence[float] | None:
        """The latest step's reference, if that was a manoeuvre's and not the planner's."""
        own = self.phase in FLYING and self.phase is not Phase.TRACKING
        return self.guidance.row(self._machine.time) if own else None

    def findings(self, now: float) -> list[Finding]:
        climb = self.safeguards.takeoff_height if self.vehicle.gravity else 0.0
        return [
            *automatic_checks(self.link, self.odometer, self._info, now),
            *place_findings(self.link, self.odometer, self.safeguards, climb),
            *self._more_checks(),
        ]

    # Requests

    def arm(self, now: float) -> str:
        if self.phase is not Phase.DISARMED:
            return self._not_now()
        if failed := [str(finding) for finding in self.findings(now) if not finding.passed]:
            return "; ".join(failed)
        self.faults, self.arbiter.failure, self._monitors = [], "", Monitors(self._watched)
        self._machine.enter(Phase.ARMING, now)
        return ""

    def take_off(self, now: float) -> str:
        if self.phase is not Phase.READY or not self.odometer.state:
            return self._not_now()
        if failed := [str(f) for f in self.findings(now) if not f.passed and f.name != "autopilot"]:
            return "; ".join(failed)
        self.guidance.pad = self.odometer.state.position.z
        self._fallback.start_flight()
        if self.vehicle.gravity:
            self._machine.enter(Phase.SPINNING_UP, now)
        else:
            self._machine.brake(now, self.odometer.state)
        return ""

    def track(self, now: float) -> str:
        """It goes on holding until a reference comes that begins where the vehicle is."""
        if self.phase is not Phase.HOLDING:
            return self._not_now()
        if now < self.guidance.end:
            return "it is still braking"
        if self.odometer.twist_is_wrong:
            return "the odometry's twist contradicts its poses"
        self.guidance.await_schedule(now)
        return ""

    def hold(self, now: float) -> str:
        """This also cancels a landing, and the one that follows a fault."""
        if self.phase not in FLYING:
            return self._not_now()
        if self.phase is Phase.TOUCHING_DOWN or self._fallback.low_gains:
            return "it is too late to call the landing off"
        self._machine.brake(now)
        return ""

    def land(self, now: float) -> str:
        if self.phase in (Phase.ARMING, Phase.READY, Phase.SPINNING_UP):
            self._machine.enter(Phase.DISARMING, now)
        elif self.phase not in FLYING:
            return "" if self.phase is Phase.DISARMING else self._not_now()
        elif not self.vehicle.gravity:
            self._machine.brake(now, wait=0.0)
        elif self.phase not in LANDING:
            self._machine.descend(now)
        return ""

    def disarm(self, now: float) -> str:
        if self.phase in FLYING:
            return "it is in the air: land, or use emergency_stop"
        if self.phase in LET_GO | {Phase.STOPPED} and not self.link.armed:
            self._machine.enter(Phase.DISARMED, now)
        return "" if self.phase is Phase.DISARMED else self.land(now)

    def emergency_stop(self, now: float) -> str:
        self._machine.enter(Phase.STOPPED, now)
        self.link.kill(now)
        return ""

    def hand_over(self, now: float) -> None:
        self._machine.hand_over(now)

    def _not_now(self) -> str:
        return f"the state is {self.phase.value[0]}"

    # Inputs

    def measure(self, sample: Sample, now: float) -> None:
        # The jolts of a touchdown fall between samples, and would pass for a wrong twist.
        self.odometer.comparing = self.phase not in (Phase.TOUCHING_DOWN, Phase.DISARMING)
        self.odometer.add(sample, now, self._machine.may_be_aloft)

    def add_reference(self, times: Sequence[float], rows: Sequence[Sequence[float]]) -> None:
        if self.phase is Phase.TRACKING or self.guidance.joining:
            self.guidance.add(times, rows)

    def tick(self, now: float) -> tuple[float, State] | None:
        """Call it every millisecond or so. It returns a stamp and a state when it takes a step."""
        time = self._cadence.step(now, self.odometer)
        self.commands.expire(now, next_step=time is not None)
        if time is None:
            return None
        self._machine.time, seen = time, self._observe(time, now)
        if found := self._monitors.check(seen):
            self._respond(*found, seen, now)
        self._machine.step(seen, now)
        return (time, seen.state) if seen.age < OdometryLost.LONGEST else None

    def _observe(self, time: float, now: float) -> Situation:
        odometer, fallback, command = self.odometer, self._fallback, self.commands.latest
        jump, odometer.jump = odometer.jump, None
        if jump:
            self.guidance.pad += jump.z
        state, row, lift = REST, None, 0.0
        if self.phase in FLYING:
            state, row = fallback.state_at(time, odometer), self.guidance.row(time)
        elif odometer.state:
            state = odometer.state_at(time)
        if self.vehicle.gravity:
            lift = command[0] * state.attitude.matrix().z.z / fallback.hover.thrust
        return Situation(
            time=time,
            phase=self.phase,
            elapsed=now - self._machine.since,
            state=state,
            age=now - odometer.measured_at,
            jump=jump,
            goal=State.from_columns(row[STATE]) if row else None,
            command=command,
            lift=lift,
            climbed=state.position.z - self.guidance.pad,
            low_gains=fallback.low_gains,
            faulted=bool(self.faults),
        )

    def _respond(self, monitor: Monitor, response: Response, seen: Situation, now: float) -> None:
        machine, fault = self._machine, monitor.message(seen)
        if response is not Response.DROP_POLICY and fault not in self.faults:
            self.faults.append(fault)
        match response:
            case Response.STAND_DOWN:
                machine.enter(Phase.DISARMED, now)
            case Response.RELEASE:
                machine.enter(Phase.RELEASED, now)
            case Response.SPIN_DOWN:
                machine.spin_down(seen, now)
            case Response.CALM if not self.link.can_land:
                self._fallback.lower_gains()
                machine.descend(now, seen.state)
            case Response.HAND_OVER | Response.CALM:
                machine.hand_over(now, awaits_odometry=isinstance(monitor, OdometryLost))
            case Response.RECOVER:
                machine.abort(now, seen.state)
            case Response.BRAKE:
                machine.abort(now)
            case Response.DROP_POLICY:
                self.arbiter.fail(fault)
            case Response.CARRY_ON:
                self.guidance.stop_waiting()
