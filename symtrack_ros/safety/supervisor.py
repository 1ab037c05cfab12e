"""The state machine that decides who flies the vehicle, and whether anyone does.

Each control step has three parts: it gathers the `Situation`, answers the first fault that the
`RULES` find, and runs the step of the phase that it is then in. docs/hardware.md has the tables.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from symtrack_ros.autopilots.link import Finding, Link, Sample
from symtrack_ros.control.policy import Policy
from symtrack_ros.safety.arbiter import Arbiter
from symtrack_ros.safety.cadence import Cadence
from symtrack_ros.safety.checks import automatic_checks, place_findings
from symtrack_ros.safety.fallback import ON_THE_PAD, Fallback
from symtrack_ros.safety.guidance import Guidance
from symtrack_ros.safety.monitors.base import Monitor, Watched
from symtrack_ros.safety.monitors.odometry import OdometryLost
from symtrack_ros.safety.odometry import Odometer
from symtrack_ros.safety.phases import FLYING, LANDING, LET_GO, Phase
from symtrack_ros.safety.rules import Monitors, Response
from symtrack_ros.safety.settings import Safeguards
from symtrack_ros.safety.situation import Situation
from symtrack_ros.safety.touchdown import TouchdownDetector
from symtrack_ros.vehicles.state import REST, State

# Times (s) and shares of the weight. The rotors wait at a thrust that leaves the feet their grip,
# for ArduPilot to spool up, and then hurry through those at which the vehicle would slide.
_SPIN_UP = (0.0, 0.25, 0.9, 1.0), (0.0, 0.45, 0.45, 0.85)
SPIN_DOWN = 0.3  # s
_TEST_LIFT, _TEST_SLOPE = 0.75, 0.6  # of the weight, and less each second, as it feels for support
_SLIPPED = 0.12  # m of fall in a spin-down; tipping onto a slope takes less
_SINKING_LIFT = 0.93  # of the weight, without odometry: it falls 1 m in 1.7 s, to 1.2 m/s
_ANSWER_TIME = 0.7  # of a period, that the policy has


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
        self.odometer, self.arbiter = Odometer(not self.vehicle.gravity), Arbiter(policy.info)
        self.guidance = Guidance(self.vehicle, safeguards)
        self.phase, self.faults = Phase.DISARMED, list[str]()  # of this flight
        self.on_send: Callable[[float, Sequence[float]], object] = lambda stamp, command: None
        self._info, self._more_checks = policy.info, more_checks
        self._watched = Watched(self.vehicle, safeguards, link, self.odometer, self.guidance)
        self._monitors, self._cadence = Monitors(self._watched), Cadence(self.vehicle.period)
        self._fallback = Fallback(policy, safeguards.yaw_gain)
        self._touchdown = TouchdownDetector(link, self.odometer, self.vehicle.period)
        self._sent: Sequence[float] = [0.0] * len(policy.info.channels)
        self._since = self._time = self._now = -math.inf  # the phase; the step; the latest tick
        self._land_at = math.inf  # when a hold ends
        self._asked: tuple[float, list[float]] | None = None  # a deadline, and our own command
        self._stood_at: float | None = None  # m, the height of a touchdown, while it spins down
        self._awaits_odometry = False  # whether a sinking vehicle is caught if odometry returns

    @property
    def fault(self) -> str:
        return "; then ".join(self.faults)

    def own_goal(self) -> Sequence[float] | None:
        """The latest step's reference, if that was a manoeuvre's and not the planner's."""
        own = self.phase in FLYING and self.phase is not Phase.TRACKING
        return self.guidance.row(self._time) if own else None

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
        self._enter(Phase.ARMING, now)
        return ""

    def take_off(self, now: float) -> str:
        if self.phase is not Phase.READY or not self.odometer.state:
            return self._not_now()
        if failed := [str(f) for f in self.findings(now) if not f.passed and f.name != "autopilot"]:
            return "; ".join(failed)
        self.guidance.pad = self.odometer.state.position.z
        self._fallback.start_flight()
        if self.vehicle.gravity:
            self._enter(Phase.SPINNING_UP, now)
        else:
            self._brake(now, self.odometer.state)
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
        self._brake(now)
        return ""

    def land(self, now: float) -> str:
        if self.phase in (Phase.ARMING, Phase.READY, Phase.SPINNING_UP):
            self._enter(Phase.DISARMING, now)
        elif self.phase not in FLYING:
            return "" if self.phase is Phase.DISARMING else self._not_now()
        elif not self.vehicle.gravity:
            self._brake(now, wait=0.0)
        elif self.phase not in LANDING:
            self._descend(now)
        return ""

    def disarm(self, now: float) -> str:
        if self.phase in FLYING:
            return "it is in the air: land, or use emergency_stop"
        if self.phase in LET_GO | {Phase.STOPPED} and not self.link.armed:
            self._enter(Phase.DISARMED, now)
        return "" if self.phase is Phase.DISARMED else self.land(now)

    def emergency_stop(self, now: float) -> str:
        self._enter(Phase.STOPPED, now)
        self.link.kill(now)
        return ""

    def hand_over(self, now: float) -> None:
        """Stop controlling. The autopilot lands the vehicle, or keeps it level while it sinks."""
        link, aloft = self.link, self.phase in FLYING and self.vehicle.gravity
        if link.can_land and (aloft or self.phase is Phase.DISARMING):
            link.hand_over(self._fallback.hover_thrust if aloft else 0.0, now, 0.0)
            self._enter(Phase.HANDED_OVER, now)
        elif aloft:
            link.hand_over(_SINKING_LIFT * self._fallback.hover_thrust, now, 0.0)
            self._enter(Phase.SINKING, now)
        else:
            self._enter(Phase.DISARMING, now)

    def _not_now(self) -> str:
        return f"the state is {self.phase.value[0]}"

    # Inputs

    def measure(self, sample: Sample, now: float) -> None:
        # The jolts of a touchdown fall between samples, and would pass for a wrong twist.
        self.odometer.comparing = self.phase not in (Phase.TOUCHING_DOWN, Phase.DISARMING)
        aloft = self.phase in FLYING or self.phase in (Phase.SPINNING_UP, Phase.SINKING)
        self.odometer.add(sample, now, aloft or self._stood_at is not None)

    def add_reference(self, times: Sequence[float], rows: Sequence[Sequence[float]]) -> None:
        if self.phase is Phase.TRACKING or self.guidance.joining:
            self.guidance.add(times, rows)

    def answer(self, stamp: float, command: Sequence[float], now: float) -> None:
        """The policy's command for the step with that stamp."""
        if self._asked and abs(stamp - self._time) < 1e-4:
            self._settle(command, now)

    def tick(self, now: float) -> tuple[float, State] | None:
        """Call it every millisecond or so. It returns a stamp and a state when it takes a step."""
        time = self._cadence.step(now, self.odometer)
        if self._asked and (time is not None or now >= self._asked[0]):
            self._settle(None, now)
        if time is None:
            return None
        self._time, seen = time, self._observe(time, now)
        if found := self._monitors.check(seen):
            self._respond(*found, seen, now)
        seen = seen._replace(phase=self.phase, elapsed=now - self._since)
        _STEPS[self.phase](self, seen, now)
        return (time, seen.state) if seen.age < OdometryLost.LONGEST else None

    def _observe(self, time: float, now: float) -> Situation:
        odometer, fallback, flying = self.odometer, self._fallback, self.phase in FLYING
        jump, odometer.jump = odometer.jump, None
        if jump:
            self.guidance.pad += jump.z
        state, row = REST, None
        if flying:
            state, row = fallback.state_at(time, odometer), self.guidance.row(time)
        elif odometer.state:
            state = odometer.state_at(time)
        lift = 0.0
        if self.vehicle.gravity:
            lift = self._sent[0] * state.attitude.matrix().z.z / fallback.hover_thrust
        return Situation(
            time=time,
            phase=self.phase,
            elapsed=now - self._since,
            state=state,
            age=now - odometer.measured_at,
            jump=jump,
            goal=State.from_columns(row[:13]) if row else None,
            command=self._sent,
            lift=lift,
            climbed=state.position.z - self.guidance.pad,
            low_gains=fallback.low_gains,
            faulted=bool(self.faults),
        )

    def _respond(self, monitor: Monitor, response: Response, seen: Situation, now: float) -> None:
        fault = monitor.message(seen)
        if response is not Response.DROP_POLICY and fault not in self.faults:
            self.faults.append(fault)
        match response:
            case Response.STAND_DOWN:
                self._enter(Phase.DISARMED, now)
            case Response.RELEASE:
                self._enter(Phase.RELEASED, now)
            case Response.SPIN_DOWN:
                self._enter(Phase.DISARMING, now)
                self._stood_at = seen.state.position.z if seen.phase in FLYING else None
            case Response.CALM if not self.link.can_land:
                self._fallback.low_gains = True
                self._descend(now, seen.state)
            case Response.HAND_OVER | Response.CALM:
                self.hand_over(now)
                self._awaits_odometry = isinstance(monitor, OdometryLost)
            case Response.RECOVER:
                self._abort(now, seen.state)
            case Response.BRAKE:
                self._abort(now)
            case Response.DROP_POLICY:
                self.arbiter.fail(fault)
            case Response.CARRY_ON:
                self.guidance.stop_waiting()

    # The step of each phase

    def _wait(self, seen: Situation, now: float) -> None:
        pass

    def _arm(self, seen: Situation, now: float) -> None:
        self._send_thrust(0.0, now)
        self.link.arm(now, seen.elapsed)
        if self.link.ready(now):
            self._enter(Phase.READY, now)

    def _idle(self, seen: Situation, now: float) -> None:
        self._send_thrust(0.0, now)

    def _spin_up(self, seen: Situation, now: float) -> None:
        if seen.elapsed < _SPIN_UP[0][-1] and seen.climbed < ON_THE_PAD:
            self._send_thrust(self.vehicle.weight * float(np.interp(seen.elapsed, *_SPIN_UP)), now)
        else:
            self.guidance.take_off(self._time, seen.state)
            self._enter(Phase.CLIMBING, now)
            self._fly(seen, now)

    def _climb(self, seen: Situation, now: float) -> None:
        if now >= self.guidance.end:
            self._enter(Phase.HOLDING, now)
        self._fly(seen, now)

    def _hold(self, seen: Situation, now: float) -> None:
        if now >= self._land_at and not self.vehicle.gravity:
            self._enter(Phase.DISARMING, now)
            return
        if now >= self._land_at:
            self._descend(now)
        elif self.guidance.join(self._time, seen.state):
            self._enter(Phase.TRACKING, now)
            self.arbiter.begin()
        self._fly(seen, now)

    def _fly(self, seen: Situation, now: float) -> None:
        command = self._fallback.command(
            seen._replace(phase=self.phase), self.guidance.row(self._time)
        )
        if self.phase is Phase.TRACKING and not self.arbiter.failure:
            self._asked = now + _ANSWER_TIME * self.vehicle.period, command
        else:
            self._send(command, now)

    def _land(self, seen: Situation, now: float) -> None:
        """Descend until something seems to carry the vehicle, and then test that."""
        self._touchdown.update(seen)
        if self._touchdown.confirmed:
            self._enter(Phase.DISARMING, now)
            self._stood_at = seen.state.position.z
            self._spin_down(seen._replace(elapsed=0.0), now)
        elif self._touchdown.suspected and not seen.blind:
            if self.phase is Phase.DESCENDING:
                self._enter(Phase.TOUCHING_DOWN, now)
            self._fallback.command(seen, self.guidance.row(self._time))
            lift = max(_TEST_LIFT - _TEST_SLOPE * (now - self._since), 0.4)
            self._send_thrust(lift * self._fallback.hover_thrust, now)
        else:
            if self.phase is Phase.TOUCHING_DOWN:
                self._enter(Phase.DESCENDING, now)
            self._fly(seen, now)

    def _spin_down(self, seen: Situation, now: float) -> None:
        link, elapsed = self.link, seen.elapsed
        if elapsed > SPIN_DOWN + 0.5 or seen.jump or not link.listening:
            self._stood_at = None
        if self._stood_at is not None and seen.state.position.z < self._stood_at - _SLIPPED:
            self._catch(seen, now)
            return
        if link.listening:
            share = max(1.0 - elapsed / SPIN_DOWN, 0.0) if self.vehicle.gravity else 0.0
            self._send_thrust(share * self._sent[0], now)
        if elapsed >= SPIN_DOWN:
            link.disarm(now, elapsed - SPIN_DOWN)
        self._await_disarming(seen, now)

    def _await_landing(self, seen: Situation, now: float) -> None:
        if seen.elapsed and self.link.armed:
            self.link.hand_over(0.0, now, seen.elapsed)
        self._await_disarming(seen, now)

    def _sink(self, seen: Situation, now: float) -> None:
        """The motors run for as long as a fall through the whole geofence would take."""
        depth = self.safeguards.fence_max[2] - self.safeguards.fence_min[2]
        duration = 1.3 * math.sqrt(2.0 * depth / (self.vehicle.gravity * (1.0 - _SINKING_LIFT)))
        if self._awaits_odometry and self.odometer.is_steady(now):
            self._catch(seen, now)
        elif seen.elapsed > duration:
            self._enter(Phase.DISARMING, now)
        elif seen.elapsed:
            self.link.hand_over(_SINKING_LIFT * self._fallback.hover_thrust, now, seen.elapsed)

    def _await_disarming(self, seen: Situation, now: float) -> None:
        """It may have been about to arm, so only a later report counts."""
        link = self.link
        gone = seen.elapsed > 6.0 and not link.connected
        if not link.armed and (gone or min(now, link.reported_at) > self._since + 0.3):
            self._enter(Phase.DISARMED, now)

    def _stop(self, seen: Situation, now: float) -> None:
        """Once that is known to have worked, a pilot who arms again is left alone."""
        link = self.link
        self._killed |= not link.armed and min(now, link.reported_at) > self._since + 1.0
        if not self._killed:
            link.kill(now)

    # Transitions and commands

    def _enter(self, phase: Phase, now: float) -> None:
        self.phase, self._since, self._asked, self._land_at = phase, now, None, math.inf
        self._stood_at, self._killed = None, False
        self.guidance.stop_waiting()

    def _brake(self, now: float, state: State | None = None, wait: float = math.inf) -> None:
        """Brake from the reference, or from a `state`. Then hold for `wait` seconds, and land."""
        self.guidance.brake(self._time, state or self.odometer.state_at(self._time), bool(state))
        self._enter(Phase.HOLDING, now)
        self._land_at = self.guidance.end + wait

    def _descend(self, now: float, state: State | None = None) -> None:
        self.guidance.descend(self._time, state or self.odometer.state_at(self._time), bool(state))
        self._touchdown.forget()
        self._enter(Phase.DESCENDING, now)

    def _catch(self, seen: Situation, now: float) -> None:
        """Take control of a vehicle that is in the air without it."""
        self._fallback.restart()
        self._descend(now, seen.state)
        self._fly(seen, now)

    def _abort(self, now: float, state: State | None = None) -> None:
        """A take-off is not held, as the vehicle may be scraping the ground."""
        if self.phase is Phase.CLIMBING or self.phase in LANDING:
            self._descend(now, state)
        else:
            land_at = self._land_at
            self._brake(now, state, self.safeguards.hold_time)
            self._land_at = min(land_at, self._land_at)

    def _settle(self, answer: Sequence[float] | None, now: float) -> None:
        assert self._asked
        command, self._asked = self.arbiter.choose(self._asked[1], answer), None
        self._send(command, now)

    def _send_thrust(self, thrust: float, now: float) -> None:
        self._send([thrust, *[0.0] * (len(self._sent) - 1)], now)

    def _send(self, command: Sequence[float], now: float) -> None:
        self._sent = command
        if self.phase in FLYING:
            self._fallback.sent(command)
        self.link.send(command, now)
        self.on_send(self._time, command)


_STEPS: dict[Phase, Callable[[Supervisor, Situation, float], None]] = {
    Phase.DISARMED: Supervisor._wait,
    Phase.ARMING: Supervisor._arm,
    Phase.READY: Supervisor._idle,
    Phase.SPINNING_UP: Supervisor._spin_up,
    Phase.CLIMBING: Supervisor._climb,
    Phase.HOLDING: Supervisor._hold,
    Phase.TRACKING: Supervisor._fly,
    Phase.DESCENDING: Supervisor._land,
    Phase.TOUCHING_DOWN: Supervisor._land,
    Phase.DISARMING: Supervisor._spin_down,
    Phase.HANDED_OVER: Supervisor._await_landing,
    Phase.SINKING: Supervisor._sink,
    Phase.RELEASED: Supervisor._await_disarming,
    Phase.STOPPED: Supervisor._stop,
}
