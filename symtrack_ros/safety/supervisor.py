"""Decides who flies the vehicle, and whether anyone does. docs/hardware.md has its tables.

Its own geometric controller runs at every step, on the commands that were really sent, so it can
take over between one step and the next. The policy is asked only while a mission is tracked.
"""

import enum
import math
from collections.abc import Callable, Sequence

from symtrack_ros.autopilots.link import Finding, Link, Sample
from symtrack_ros.control.policy import Policy
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.geometry import Quaternion, Vec3
from symtrack_ros.planning.pieces import Floats
from symtrack_ros.planning.schedule import Schedule
from symtrack_ros.safety.arbiter import Arbiter
from symtrack_ros.safety.cadence import Cadence
from symtrack_ros.safety.checks import automatic_checks, fence_finding
from symtrack_ros.safety.manoeuvres import Manoeuvre, Manoeuvres
from symtrack_ros.safety.odometry import Odometer
from symtrack_ros.safety.settings import Safeguards
from symtrack_ros.vehicles.actions import within_max_rate
from symtrack_ros.vehicles.state import State

ARMING_TIME, JOINING_TIME = 4.0, 3.0  # s that the autopilot, and the planner, have to respond
LEVELLING, LOST = 0.15, 0.45  # s without odometry: it levels on its prediction; it lets go
LEAST_HORIZON = 0.3  # s of reference ahead, under which the planner is dead
SPIN_UP, SPIN_DOWN = 1.0, 0.3  # s
CLEARANCE = 0.1  # m above the ground, that a mission must keep
_LIFTING = 0.85  # of the weight, that the rotors reach before the controller starts
_GROUND_RATE = 1.5  # rad/s; the ground resists, and more would turn it over
_ANSWER_TIME = 0.7  # of a period, that the policy has


class Phase(enum.Enum):
    """Each value is what the status topic says, and then a detail."""

    DISARMED = "disarmed", ""
    ARMING = "disarmed", "arming"
    READY = "ready", ""
    SPINNING_UP = "takeoff", "spinning up"
    CLIMBING = "takeoff", ""
    HOLDING = "hold", ""
    TRACKING = "track", ""
    DESCENDING = "land", ""
    DISARMING = "land", "disarming"
    RELEASED = "released", ""
    STOPPED = "emergency_stop", ""


FLYING = Phase.CLIMBING, Phase.HOLDING, Phase.TRACKING, Phase.DESCENDING
COMMANDING = *FLYING, Phase.READY, Phase.SPINNING_UP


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
        self._cadence, self._manoeuvres = Cadence(self.vehicle.period), Manoeuvres(self.vehicle)
        self._idle = [0.0] * len(policy.info.channels)
        self._rest = list(self.vehicle.rest_action())
        self._manoeuvre: Manoeuvre | None = None
        self._schedule = Schedule()
        self.on_send: Callable[[float, Sequence[float]], object] = lambda stamp, command: None
        self._since = self._time = self._used = -math.inf  # the phase; the step; its sample
        self._land_at = self._join_by = math.inf
        self._blind = self._doubted = False  # at the last step: no odometry; a wrong twist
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

    def findings(self, now: float) -> list[Finding]:
        climb = self.safeguards.takeoff_height * bool(self.vehicle.gravity)
        return [
            *automatic_checks(self.link, self.odometer, self.vehicle, now),
            *fence_finding(self.odometer, self.safeguards, climb),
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
        self._ground, self._hover = self.odometer.state.position.z, self.vehicle.weight
        self._blind = self._doubted = False
        self._tracker.reset()
        if self.vehicle.gravity:
            self._enter(Phase.SPINNING_UP, now)
        else:
            self._brake(now)
        return ""

    def track(self, now: float) -> str:
        """It goes on holding until a reference comes that begins where the vehicle is."""
        if self.phase is not Phase.HOLDING or not self._manoeuvre or now < self._manoeuvre.end:
            return self._not_now() if self.phase is not Phase.HOLDING else "it is still braking"
        if self.odometer.velocity.wrong or self.odometer.rate.wrong:
            return "the odometry's twist contradicts its poses"
        self._schedule, self._join_by = Schedule(), now + JOINING_TIME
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
            self._descend(self._motion(), now)
        return ""

    def disarm(self, now: float) -> str:
        if self.phase in FLYING:
            return "it is in the air: land, or use emergency_stop"
        if self.phase in (Phase.RELEASED, Phase.STOPPED) and not self.link.armed:
            self._enter(Phase.DISARMED, now)
        elif self.phase is Phase.RELEASED and not self.link.has_pilot:
            self._enter(Phase.DISARMING, now)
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
        self.odometer.add(sample, now, self.phase in FLYING)

    def add_reference(
        self, times: Sequence[float], rows: Sequence[Sequence[float]], now: float
    ) -> None:
        if self.phase is not Phase.TRACKING and not self.joining:
            return
        floor = self._ground + CLEARANCE if self.vehicle.gravity else -math.inf
        if any(not self.safeguards.inside(row) or row[2] < floor for row in rows):
            self._abort("the reference leaves the geofence, or nears the ground", now)
        else:
            self._schedule.add(times, rows)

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
        state = None if fresh or self.phase not in FLYING else self._tracker.prediction(time)
        if state is None and self.odometer.state and age < LOST:
            state = self.odometer.state_at(time)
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

    def _enter(self, phase: Phase, now: float) -> None:
        self.phase, self._since, self._asked, self._contact = phase, now, None, 0.0
        self._land_at = self._join_by = math.inf

    def _send(self, command: Sequence[float], now: float) -> None:
        self._sent = command
        self.link.send(command, now)
        self.on_send(self._time, command)

    def _watch_link(self, age: float, now: float) -> None:
        link, phase = self.link, self.phase
        if phase in COMMANDING and not link.armed:
            self._note("the autopilot disarmed")
            self._enter(Phase.DISARMED, now)
        elif phase in COMMANDING and not link.listening:
            self._note("the pilot, or the autopilot's failsafe, changed the mode")
            self._enter(Phase.RELEASED, now)
        elif phase in COMMANDING and (age >= LOST or not link.connected):
            self._note("the odometry was lost" if link.connected else "the link was lost")
            if phase in FLYING and self.vehicle.gravity and self.odometer.state:
                share = link.parting_share(self.odometer.state.position.z - self._ground)
                self._send([share * self._hover, *self._idle[1:]], now)
                self._enter(Phase.RELEASED, now)
            else:
                self._enter(Phase.DISARMING, now)
        elif (
            phase in (Phase.DISARMING, Phase.RELEASED)
            and not link.armed
            and now > self._since + 0.3
        ):
            self._enter(Phase.DISARMED, now)

    def _stand(self, state: State | None, now: float) -> None:
        """The phases in which no controller runs."""
        phase, elapsed, link = self.phase, now - self._since, self.link
        if phase is Phase.STOPPED and (link.armed or elapsed < 1.0):
            link.kill(now)
        elif phase is Phase.ARMING:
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
            if elapsed < SPIN_UP and state.position.z < self._ground + 0.03:
                self._send([_LIFTING * self._hover * elapsed / SPIN_UP, *self._idle[1:]], now)
            else:
                self._manoeuvre = self._manoeuvres.take_off(
                    state, self.safeguards.takeoff_height, self._time
                )
                self._enter(Phase.CLIMBING, now)
        elif phase is Phase.DISARMING:
            self._spin_down(state, elapsed, now)

    def _spin_down(self, state: State | None, elapsed: float, now: float) -> None:
        link = self.link
        if state and self._contact and link.listening and state.velocity.z < -0.5 and elapsed < 1.0:
            self._tracker.reset()  # it was not on the ground after all
            self._descend(self._manoeuvres.motion_of([state.columns()]), now)
            return
        thrust = self._sent[0] * max(1.0 - elapsed / SPIN_DOWN, 0.0) * bool(self.vehicle.gravity)
        if link.listening:
            self._send([thrust, *self._idle[1:]], now)
        if elapsed >= SPIN_DOWN:
            link.disarm(now, elapsed - SPIN_DOWN)

    def _watch_flight(self, state: State, jump: Vec3 | None, age: float, now: float) -> None:
        row, odometer = self._row(), self.odometer
        error = math.dist(state.position, row[:3]) if row else math.inf
        was_blind, self._blind = self._blind, age > LEVELLING
        doubted, self._doubted = self._doubted, odometer.velocity.wrong or odometer.rate.wrong
        if jump or was_blind != self._blind:
            self._abort("the odometry jumped" if jump else "the odometry dropped out", now, state)
        elif self._blind:
            return
        elif self._doubted and not doubted:
            self._abort("the odometry's twist contradicts its poses", now)
        elif self.phase is Phase.DESCENDING:
            self._watch_landing(state, row, now)
        elif self.phase is Phase.CLIMBING and self._is_stuck(state, error):
            self._note("it did not lift off level: check the rotors, their order and the thrust")
            self._enter(Phase.DISARMING, now)
        elif self.phase is Phase.TRACKING and not self._schedule.at(self._time + LEAST_HORIZON):
            self._abort("the planner stopped", now, None if row else state)
        elif error > self.safeguards.max_error:
            self._abort("it was over max_error off its reference", now, state)
        elif self.phase is Phase.TRACKING and row:
            self._watch_mission(state, row, error, now)
        elif now >= self._land_at:
            self._finish(now)
        elif self.phase is Phase.CLIMBING and self._manoeuvre and now >= self._manoeuvre.end:
            self._enter(Phase.HOLDING, now)
        elif self.joining:
            self._join(state, now)

    def _is_stuck(self, state: State, error: float) -> bool:
        low = state.position.z < self._ground + CLEARANCE
        return low and (error > 0.4 or state.attitude.matrix().z.z < math.cos(0.6))

    def _watch_mission(self, state: State, row: Sequence[float], error: float, now: float) -> None:
        if error > 0.3 * self.safeguards.max_error or self._misalignment(state, row) > 0.6:
            self.arbiter.fail("the policy let the vehicle stray")
        # What takes longer to stop than the reference runs ahead must brake before that shows.
        seconds = 1.9 * state.velocity.norm() / self._manoeuvres.deceleration
        reach = state.position + state.velocity * (0.5 * seconds * (seconds > 1.6))
        if not self.safeguards.inside(reach):
            self._abort("it was about to leave the geofence", now)

    def _misalignment(self, state: State, row: Sequence[float]) -> float:
        """In rad. A multirotor's yaw is not the policy's doing."""
        turn = (Quaternion(*row[3:7]).inverse() * state.attitude).chord()
        return math.hypot(*turn[: 2 if self.vehicle.gravity else 3])

    def _watch_landing(self, state: State, row: Sequence[float] | None, now: float) -> None:
        """It is down when it stays still though it is asked to sink, on well under hover thrust."""
        assert row
        resting = abs(state.velocity.z) < 0.15 and state.position.z > row[2] + 0.03
        touching = resting and self._sent[0] < 0.8 * self._hover
        self._contact = self._contact + self.vehicle.period if touching else 0.0
        if self._contact >= 0.08:
            self._enter(Phase.DISARMING, now)
            self._contact = 1.0

    def _join(self, state: State, now: float) -> None:
        row = self._schedule.at(self._time)
        if row and self._schedule.at(self._time + 1.5 * LEAST_HORIZON):
            gap = math.dist(state.position, row[:3]) + math.dist(state.velocity, row[7:10])
            if gap < 0.5 * self.safeguards.max_error and self._misalignment(state, row) < 0.5:
                self._enter(Phase.TRACKING, now)
                self.arbiter.begin()
                return
        if now > self._join_by:
            self._note("no reference came that begins where the vehicle is")
            self._join_by = math.inf

    def _row(self) -> Sequence[float] | None:
        if self.phase is Phase.TRACKING:
            self._schedule.forget_before(self._time - 0.1)
            return self._schedule.at(self._time)
        return self._manoeuvre.row(self._time) if self._manoeuvre else None

    def _fly(self, state: State, now: float) -> None:
        row = self._row()
        if self._blind and self.vehicle.gravity:  # so that the failsafe finds it level
            level = state.attitude._replace(x=0.0, y=0.0).normalized()
            row = [*state.position, *level, *state.velocity[:2], *[0.0] * 4, *self._rest]
        command = self._tracker.step_flat(self._time, state.columns(), row)
        if self.phase is Phase.TRACKING and not self.arbiter.failure:
            self._asked = now + _ANSWER_TIME * self.vehicle.period, command
        else:
            if self.vehicle.gravity and (
                self._contact or abs(state.position.z - self._ground) < 0.03
            ):
                command[1:] = within_max_rate(Vec3(*command[1:]), _GROUND_RATE)
                self._tracker.sent_instead(command)
            self._send(command, now)
        if (
            self.vehicle.gravity
            and self.phase is not Phase.DESCENDING
            and state.position.z > self._ground + CLEARANCE
        ):
            self._hover += self.vehicle.period * (
                command[0] * state.attitude.matrix().z.z - self._hover
            )

    def _settle(self, answer: Sequence[float] | None, now: float) -> None:
        assert self._asked
        command, self._asked = self.arbiter.choose(self._asked[1], answer), None
        self._tracker.sent_instead(command)
        self._send(command, now)

    # Changes of reference

    def _note(self, fault: str) -> None:
        if fault not in self.faults:
            self.faults.append(fault)

    def _motion(self, state: State | None = None) -> Floats:
        """Of the reference; or of the vehicle, where that has nothing to do with it any more."""
        motion = None
        if not state and self.phase is Phase.TRACKING:
            motion = self._manoeuvres.motion_in(self._schedule, self._time)
        elif not state and self._manoeuvre and self.phase in FLYING:
            motion = self._manoeuvre.motion(self._time)
        if motion is None:
            motion = self._manoeuvres.motion_of(
                [(state or self.odometer.state_at(self._time)).columns()]
            )
        return motion

    def _brake(self, now: float, state: State | None = None, wait: float = math.inf) -> None:
        """Then it holds, for `wait` seconds before it lands."""
        self._manoeuvre = self._manoeuvres.brake(self._motion(state), self._time)
        self._enter(Phase.HOLDING, now)
        self._land_at = self._manoeuvre.end + wait

    def _descend(self, motion: Floats, now: float) -> None:
        self._manoeuvre = self._manoeuvres.land(motion, self._ground, self._time)
        self._enter(Phase.DESCENDING, now)

    def _finish(self, now: float) -> None:
        if self.vehicle.gravity:
            self._descend(self._motion(), now)
        else:
            self._enter(Phase.DISARMING, now)

    def _abort(self, fault: str, now: float, state: State | None = None) -> None:
        self._note(fault)
        if self.phase is Phase.DESCENDING:
            self._descend(self._motion(state), now)
        else:
            land_at = self._land_at
            self._brake(now, state, self.safeguards.hold_time)
            self._land_at = min(land_at, self._land_at)
