"""Decides who flies the vehicle, and whether anyone does. docs/hardware.md has its tables.

Its own geometric controller runs at every step, on the commands that were really sent, so it can
take over between one step and the next. The policy is asked only while a mission is tracked.
"""

import math
from collections.abc import Callable, Sequence

from symtrack_ros.autopilots.link import Finding, Link, Sample
from symtrack_ros.control.policy import Policy
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.geometry import UP, Vec3
from symtrack_ros.planning.schedule import Schedule
from symtrack_ros.safety.arbiter import Arbiter
from symtrack_ros.safety.cadence import Cadence
from symtrack_ros.safety.checks import automatic_checks, place_findings
from symtrack_ros.safety.guidance import Guidance
from symtrack_ros.safety.hindsight import Hindsight
from symtrack_ros.safety.odometry import Odometer
from symtrack_ros.safety.phases import COMMANDING, FLYING, Phase
from symtrack_ros.safety.settings import Safeguards
from symtrack_ros.vehicles.actions import within_max_rate
from symtrack_ros.vehicles.state import State

ARMING_TIME, JOINING_TIME = 4.0, 3.0  # s that the autopilot, and the planner, have to respond
DISARMING_TIME = 6.0  # s
LEVELLING, LOST = 0.15, 0.45  # s without odometry: it levels on its prediction; it lets go
LEAST_HORIZON = 0.3  # s of reference ahead, under which the planner is dead
SPIN_UP, SPIN_DOWN = 1.0, 0.3  # s
CLEARANCE = 0.1  # m above the ground, that a mission must keep
_LIFTING = 0.85  # of the weight, that the rotors reach before the controller starts
_ON_THE_GROUND = 0.03  # m from where it stood
_GROUND_RATE = 1.5  # rad/s there; more would wind the autopilot up, and turn it over
_ROCKING_RATE, _ROCKING_TIME = 1.8, 0.5  # rad/s RMS, over so many s
_CALMING_GAIN, _CALMING_TIME = 2.5, 0.8  # 1/s, from tilt to rate; s
_CALMING_CLIMB = 0.2  # m/s meanwhile, as the autopilot will need height to stop it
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
        self.phase, self.faults = Phase.DISARMED, list[str]()  # of this flight
        self._tracker = Tracker(policy, "geometric", safeguards.yaw_gain)
        self._more_checks = more_checks
        self._cadence, self._guidance = Cadence(self.vehicle.period), Guidance(self.vehicle)
        self._hindsight = Hindsight(self.vehicle.period)
        self._idle = [0.0] * len(policy.info.channels)
        self.on_send: Callable[[float, Sequence[float]], object] = lambda stamp, command: None
        self._since = self._time = self._used = -math.inf  # the phase; the step; its sample
        self._land_at = self._join_by = math.inf
        self._blind = self._doubted = False  # at the last step: no odometry; a wrong twist
        self._listened = self._killed = False  # in this phase: it had our mode; it has stopped
        self._rocking = 0.0  # rad²/s², the mean square error in the rates of roll and pitch
        self._calm_at = math.inf  # when it hands over, having levelled a rocking vehicle
        self._asked: tuple[float, list[float]] | None = None  # a deadline, and our own command
        self._sent: Sequence[float] = self._idle
        self._ground, self._hover, self._contact = 0.0, self.vehicle.weight, 0.0

    @property
    def fault(self) -> str:
        return "; then ".join(self.faults)

    @property
    def joining(self) -> bool:
        """Whether it is waiting for a mission's reference."""
        return self._join_by < math.inf

    def own_goal(self) -> Sequence[float] | None:
        """The latest step's reference, if that was a manoeuvre's and not the planner's."""
        own = self.phase in FLYING and self.phase is not Phase.TRACKING
        return self._guidance.row(self._time) if own else None

    def findings(self, now: float) -> list[Finding]:
        climb = self.safeguards.takeoff_height * bool(self.vehicle.gravity)
        return [
            *automatic_checks(self.link, self.odometer, self.vehicle, now),
            *place_findings(self.link, self.odometer, self.safeguards, climb),
            *self._more_checks(),
        ]

    # Requests

    def arm(self, now: float) -> str:
        if self.phase is not Phase.DISARMED:
            return self._not_now()
        if failed := [str(finding) for finding in self.findings(now) if not finding.passed]:
            return "; ".join(failed)
        self.faults, self.arbiter.failure = [], ""
        self._enter(Phase.ARMING, now)
        return ""

    def take_off(self, now: float) -> str:
        if self.phase is not Phase.READY or not self.odometer.state:
            return self._not_now()
        if failed := [str(f) for f in self.findings(now) if not f.passed and f.name != "autopilot"]:
            return "; ".join(failed)
        self._ground, self._hover = self.odometer.state.position.z, self.vehicle.weight
        self._blind = self._doubted = False
        self._rocking, self._calm_at = 0.0, math.inf
        self._tracker.reset()
        if self.vehicle.gravity:
            self._enter(Phase.SPINNING_UP, now)
        else:
            self._brake(now, self.odometer.state)
        return ""

    def track(self, now: float) -> str:
        """It goes on holding until a reference comes that begins where the vehicle is."""
        if self.phase is not Phase.HOLDING:
            return self._not_now()
        if now < self._guidance.end:
            return "it is still braking"
        if self.odometer.velocity.wrong or self.odometer.rate.wrong:
            return "the odometry's twist contradicts its poses"
        self._guidance.schedule, self._join_by = Schedule(), now + JOINING_TIME
        return ""

    def hold(self, now: float) -> str:
        """This also cancels a landing, and the one that follows a fault."""
        if self.phase not in FLYING:
            return self._not_now()
        self._brake(now)
        return ""

    def land(self, now: float) -> str:
        if self.phase in (Phase.ARMING, Phase.READY, Phase.SPINNING_UP):
            self._enter(Phase.DISARMING, now)
        elif self.phase not in FLYING:
            return "" if self.phase is Phase.DISARMING else self._not_now()
        elif not self.vehicle.gravity:
            self._brake(now, wait=0.0)
        elif self.phase is not Phase.DESCENDING:
            self._descend(now)
        return ""

    def disarm(self, now: float) -> str:
        if self.phase in FLYING:
            return "it is in the air: land, or use emergency_stop"
        if self.phase in (Phase.RELEASED, Phase.STOPPED) and not self.link.armed:
            self._enter(Phase.DISARMED, now)
        return "" if self.phase is Phase.DISARMED else self.land(now)

    def emergency_stop(self, now: float) -> str:
        self._enter(Phase.STOPPED, now)
        self.link.kill(now)
        return ""

    def _not_now(self) -> str:
        return f"the state is {self.phase.value[0]}"

    # Inputs

    def measure(self, sample: Sample, now: float) -> None:
        # The jolt of a landing falls between samples, and would pass for a wrong twist.
        landing = self.phase is Phase.DESCENDING and sample.position.z < self._ground + CLEARANCE
        self.odometer.judging = not landing and self.phase is not Phase.DISARMING
        self.odometer.add(sample, now, self.phase in FLYING or self.phase is Phase.SPINNING_UP)

    def add_reference(
        self, times: Sequence[float], rows: Sequence[Sequence[float]], now: float
    ) -> None:
        if self.phase is not Phase.TRACKING and not self.joining:
            return
        floor = self._ground + CLEARANCE if self.vehicle.gravity else -math.inf
        if any(not self.safeguards.inside(row) or row[2] < floor for row in rows):
            self._abort("the reference leaves the geofence, or nears the ground", now)
        else:
            self._guidance.schedule.add(times, rows)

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
        self._time, age = time, now - self.odometer.measured_at
        fresh, self._used = self.odometer.measured_at > self._used, self.odometer.measured_at
        self._watch_link(age, now)
        state = self._state_at(time, fresh) if age < LOST else None
        jump, self.odometer.jump = self.odometer.jump, None
        self._ground += jump.z if jump else 0.0
        if state and self.phase in FLYING:
            self._watch_flight(state, jump, age, now)
        else:
            self._stand(state, now)
        if state and self.phase in FLYING:
            self._fly(state, now)
        return (time, state) if state else None

    # Each step

    def _state_at(self, time: float, fresh: bool) -> State | None:
        odometer = self.odometer
        predicted = self._tracker.prediction(time) if self.phase in FLYING else None
        if not (predicted and odometer.state):
            return odometer.state and odometer.state_at(time)
        self._hindsight.record(time, self._tracker.expected_changes())
        return (
            self._hindsight.carried(odometer.state, odometer.measured_at, time)
            if fresh
            else predicted
        )

    def _enter(self, phase: Phase, now: float) -> None:
        self.phase, self._since, self._asked, self._contact = phase, now, None, 0.0
        self._land_at = self._join_by = math.inf
        self._listened = self._killed = False

    def _send(self, command: Sequence[float], now: float) -> None:
        self._sent = command
        self.link.send(command, now)
        self.on_send(self._time, command)

    def _watch_link(self, age: float, now: float) -> None:
        link, phase = self.link, self.phase
        if phase in COMMANDING and not link.armed:
            self._note("the autopilot disarmed")
            self._enter(Phase.DISARMED, now)
        elif not link.listening and (
            phase in COMMANDING or (phase is Phase.DISARMING and link.armed and not link.parked())
        ):
            self._note("the pilot, or the autopilot's failsafe, changed the mode")
            self._enter(Phase.RELEASED, now)
        elif phase in COMMANDING and (age >= LOST or not link.connected):
            self._let_go("the odometry was lost" if link.connected else "the link was lost", now)
        elif phase in (Phase.DISARMING, Phase.RELEASED) and not link.armed:
            # It may have been about to arm, so only a later report counts.
            gone = now > self._since + DISARMING_TIME and not link.connected
            if gone or min(now, link.reported_at) > self._since + 0.3:
                self._enter(Phase.DISARMED, now)
        elif phase is Phase.DISARMING and now > self._since + DISARMING_TIME:
            self._note("the autopilot did not disarm")
            self._enter(Phase.RELEASED, now)

    def _height(self) -> float:
        """Above where it took off, as last measured."""
        return self.odometer.state.position.z - self._ground if self.odometer.state else 0.0

    def _let_go(self, fault: str, now: float) -> None:
        self._note(fault)
        if self.phase in FLYING and self.vehicle.gravity:
            self._send(
                [self.link.parting_share(self._height()) * self._hover, *self._idle[1:]], now
            )
            self._enter(Phase.RELEASED, now)
        else:
            self._enter(Phase.DISARMING, now)

    def _stand(self, state: State | None, now: float) -> None:
        """The phases in which no controller runs."""
        phase, elapsed, link = self.phase, now - self._since, self.link
        if phase is Phase.STOPPED:
            # Once that is known to have worked, a pilot who arms again is left alone.
            self._killed |= not link.armed and min(now, link.reported_at) > self._since + 1.0
            if not self._killed:
                link.kill(now)
        elif phase is Phase.RELEASED and not link.has_pilot:
            link.disarm(now, elapsed)  # which for such a link only waits
        elif phase is Phase.ARMING and self._listened and not link.listening:
            self._note("the pilot changed the mode while it was arming")
            self._enter(Phase.DISARMING, now)
        elif phase is Phase.ARMING:
            self._listened = link.listening and elapsed > 0.5
            self._send(self._idle, now)
            link.arm(now, elapsed)
            if link.armed and link.listening:
                self._enter(Phase.READY, now)
            elif elapsed > ARMING_TIME:
                self._note(f"the autopilot did not arm. {link.last_words}".strip())
                self._enter(Phase.DISARMING, now)
        elif phase is Phase.READY:
            self._send(self._idle, now)
        elif phase is Phase.SPINNING_UP and state:
            if elapsed < SPIN_UP and state.position.z < self._ground + _ON_THE_GROUND:
                self._send([_LIFTING * self._hover * elapsed / SPIN_UP, *self._idle[1:]], now)
            else:
                self._guidance.take_off(self._time, state, self.safeguards.takeoff_height)
                self._enter(Phase.CLIMBING, now)
        elif phase is Phase.DISARMING:
            self._spin_down(state, elapsed, now)

    def _spin_down(self, state: State | None, elapsed: float, now: float) -> None:
        link = self.link
        if state and self._contact and link.listening and state.velocity.z < -0.5 and elapsed < 1.0:
            self._tracker.reset()  # it was not on the ground after all
            self._descend(now, state)
            return
        thrust = self._sent[0] * max(1.0 - elapsed / SPIN_DOWN, 0.0) * bool(self.vehicle.gravity)
        if link.listening:
            self._send([thrust, *self._idle[1:]], now)
        if elapsed >= SPIN_DOWN:
            link.disarm(now, elapsed - SPIN_DOWN)

    def _watch_flight(self, state: State, jump: Vec3 | None, age: float, now: float) -> None:
        guidance, odometer, most = self._guidance, self.odometer, self.safeguards.max_error
        row = guidance.row(self._time)
        error = math.dist(state.position, row[:3]) if row else math.inf
        was_blind, self._blind = self._blind, age > LEVELLING
        doubted, self._doubted = self._doubted, odometer.velocity.wrong or odometer.rate.wrong
        descending = self.phase is Phase.DESCENDING
        if self._blind and self.vehicle.gravity and abs(self._height()) < _ON_THE_GROUND:
            self._note("the odometry dropped out at the ground")
            self._enter(Phase.DISARMING, now)
        elif self._calm_at < math.inf:
            if now >= self._calm_at:
                self._let_go("it was oscillating", now)
        elif self._is_rocking(state, row) and self.link.has_pilot:
            self._note("it was oscillating")
            self.arbiter.fail("the loop was unstable")
            self._calm_at = now + _CALMING_TIME
        elif jump:
            self._abort("the odometry jumped", now, state)
        elif was_blind != self._blind and not descending:
            self._abort("the odometry dropped out", now, state)
        elif self._blind:
            self._note("the odometry dropped out")
        elif self._doubted and not doubted:
            self._abort("the odometry's twist contradicts its poses", now)
        elif descending and row and math.dist(state.position[:2], row[:2]) <= most:
            self._watch_landing(state, row, now)
        elif self.phase is Phase.CLIMBING and self._is_stuck(state, error):
            self._note("it did not lift off level: check the rotors, their order and the thrust")
            self._enter(Phase.DISARMING, now)
        elif self.phase is Phase.TRACKING and not guidance.schedule.at(self._time + LEAST_HORIZON):
            self._abort("the planner stopped", now, None if row else state)
        elif error > most and self.faults and self.link.has_pilot:
            self._let_go("it could not be brought to rest", now)
        elif error > most:
            self._abort("it was over max_error off its reference", now, state)
        elif self.phase is Phase.TRACKING and row:
            if error > 0.3 * most or guidance.misalignment(state, row) > 0.6:
                self.arbiter.fail("the policy let the vehicle stray")
            if not self.safeguards.inside(guidance.reach(self._time, state)):
                self._abort("it was about to leave the geofence", now)
        elif now >= self._land_at:
            self._finish(now)
        elif self.phase is Phase.CLIMBING and now >= guidance.end:
            self._enter(Phase.HOLDING, now)
        elif self.joining:
            self._join(state, now)

    def _is_rocking(self, state: State, row: Sequence[float] | None) -> bool:
        """A loop that has gone unstable shows in the rates long before it does in the position."""
        aloft = self._height() > CLEARANCE
        squared = math.dist(state.rate[:2], row[10:12]) ** 2 if row and aloft else 0.0
        self._rocking += (squared - self._rocking) * self.vehicle.period / _ROCKING_TIME
        return self._rocking > _ROCKING_RATE**2

    def _is_stuck(self, state: State, error: float) -> bool:
        low = state.position.z < self._ground + CLEARANCE
        behind = error > min(0.4, 0.7 * self.safeguards.takeoff_height)
        return low and (behind or state.attitude.matrix().z.z < math.cos(0.8))

    def _watch_landing(self, state: State, row: Sequence[float], now: float) -> None:
        """It is down when it stays still though it is asked to sink, on well under hover thrust."""
        resting = abs(state.velocity.z) < 0.15 and state.position.z > row[2] + 0.03
        touching = resting and self._sent[0] < 0.8 * self._hover
        self._contact = self._contact + self.vehicle.period if touching else 0.0
        if self._contact >= (0.08 if self._height() < 0.3 else 1.5):  # as on a table
            self._enter(Phase.DISARMING, now)
            self._contact = 1.0

    def _join(self, state: State, now: float) -> None:
        guidance = self._guidance
        row = guidance.schedule.at(self._time)
        if row and guidance.schedule.at(self._time + 1.5 * LEAST_HORIZON):
            gap = math.dist(state.position, row[:3]) + math.dist(state.velocity, row[7:10])
            if gap < 0.5 * self.safeguards.max_error and guidance.misalignment(state, row) < 0.5:
                self._enter(Phase.TRACKING, now)
                guidance.follow_schedule()
                self.arbiter.begin()
                return
        if now > self._join_by:
            self._note("no reference came that begins where the vehicle is")
            self._join_by = math.inf

    def _fly(self, state: State, now: float) -> None:
        row, upright = self._guidance.row(self._time), bool(self.vehicle.gravity)
        height, descending = state.position.z - self._ground, self.phase is Phase.DESCENDING
        if self._blind and upright:  # so that the failsafe finds it level
            row = self._guidance.levelling(state, row[9] if row and descending else 0.0)
        command = self._tracker.step_flat(self._time, state.columns(), row)
        if self._calm_at < math.inf:  # so slow a law is stable with far more lag
            up = state.attitude.matrix().project(UP)
            sinking = min(max(_CALMING_CLIMB - state.velocity.z, -0.5), 1.2)  # m/s
            lift = self._hover * (1.0 + 0.3 * sinking) / max(up.z, 0.7)
            command = [lift, -_CALMING_GAIN * up.y, _CALMING_GAIN * up.x, 0.0]
        if upright and (self._contact or abs(height) < 1.5 * CLEARANCE):
            # The ground resists a turn, and the more so the less the rotors carry.
            lift, clear = min(command[0] / self._hover, 1.0), abs(height) * (not self._contact)
            most = _GROUND_RATE * lift**2 + 40.0 * max(clear - _ON_THE_GROUND, 0.0) + 1e-3
            command[1:] = within_max_rate(Vec3(*command[1:]), most)
            self._tracker.sent_instead(command)
        if self.phase is Phase.TRACKING and not self.arbiter.failure:
            self._asked = now + _ANSWER_TIME * self.vehicle.period, command
        else:
            self._send(command, now)
        if upright and height > CLEARANCE and not descending:  # over about a second
            lift = command[0] * state.attitude.matrix().z.z
            self._hover += self.vehicle.period * (lift - self._hover)

    def _settle(self, answer: Sequence[float] | None, now: float) -> None:
        assert self._asked
        command, self._asked = self.arbiter.choose(self._asked[1], answer), None
        self._tracker.sent_instead(command)
        self._send(command, now)

    # Changes of reference

    def _note(self, fault: str) -> None:
        if fault not in self.faults:
            self.faults.append(fault)

    def _brake(self, now: float, state: State | None = None, wait: float = math.inf) -> None:
        """From the reference, or from a `state`. Then it holds for `wait` seconds, and lands."""
        self._guidance.brake(self._time, state or self.odometer.state_at(self._time), bool(state))
        self._enter(Phase.HOLDING, now)
        self._land_at = self._guidance.end + wait

    def _descend(self, now: float, state: State | None = None) -> None:
        latest = state or self.odometer.state_at(self._time)
        self._guidance.descend(self._time, latest, bool(state), self._ground)
        self._enter(Phase.DESCENDING, now)

    def _finish(self, now: float) -> None:
        if self.vehicle.gravity:
            self._descend(now)
        else:
            self._enter(Phase.DISARMING, now)

    def _abort(self, fault: str, now: float, state: State | None = None) -> None:
        self._note(fault)
        if self.phase is Phase.DESCENDING:
            self._descend(now, state)
        else:
            land_at = self._land_at
            self._brake(now, state, self.safeguards.hold_time)
            self._land_at = min(land_at, self._land_at)
