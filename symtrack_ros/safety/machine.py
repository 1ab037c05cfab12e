"""The state machine: what each phase does at a control step, and which phase follows it."""

import math
from collections.abc import Callable

import numpy as np

from symtrack_ros.autopilots.link import Link
from symtrack_ros.control.policy import Policy
from symtrack_ros.safety.commands import Commands
from symtrack_ros.safety.fallback import ON_THE_PAD, Fallback
from symtrack_ros.safety.guidance import Guidance
from symtrack_ros.safety.odometry import OdometryFilter
from symtrack_ros.safety.phases import FLYING, LANDING, Phase
from symtrack_ros.safety.settings import Safeguards
from symtrack_ros.safety.situation import Situation
from symtrack_ros.safety.touchdown import TouchdownDetector
from symtrack_ros.vehicles.state import State

# Times (s) and shares of the weight. The rotors wait at a thrust that leaves the feet their grip,
# and then hurry through those at which the vehicle would slide.
_SPIN_UP = (0.0, 0.25, 0.9, 1.0), (0.0, 0.45, 0.45, 0.85)
# The same for the test of a touchdown. Its last thrust still steers, should the vehicle fall.
_FEELING = (0.0, 0.6), (0.75, 0.4)
_SPIN_DOWN = 0.3  # s
_SLIPPED = 0.12  # m of fall in a spin-down, from which it is caught; tipping onto a slope is less
_SLIP_WATCH = 0.8  # s, for which that is looked for
# A Crazyflie without odometry. At first it falls 1 m in 1.7 s, to 1.2 m/s. The thrust then fades,
# so that it comes down under power even if its hover thrust was overrated.
_SINKING = (0.0, 2.0, 7.0), (0.93, 0.93, 0.65)
_LEAST_SINK = 1.0  # m/s on average, with drag, through the geofence's height
_REPORT_LAG = 0.3  # s, within which a report of the autopilot's may predate our last request
_KILL_LAG = 1.0  # s, the same after an emergency stop, where more is at stake
_GONE = 6.0  # s, after which an autopilot that is disarmed and silent has been switched off


class StateMachine:
    def __init__(self, policy: Policy, link: Link, safeguards: Safeguards) -> None:
        self._link, self._vehicle, self._safeguards = link, policy.info.vehicle, safeguards
        self.odometer = OdometryFilter(not self._vehicle.gravity)
        self.guidance = Guidance(self._vehicle, safeguards)
        self.fallback = Fallback(policy, safeguards.yaw_gain)
        self.commands = Commands(link, policy.info, self.fallback)
        self._touchdown = TouchdownDetector(link, self.odometer, self._vehicle.period)
        self.phase, self.since = Phase.DISARMED, -math.inf  # s, when the phase began
        self.time = -math.inf  # s, of the latest step
        self._land_at = math.inf  # s, when a hold ends
        self._stood_at: float | None = None  # m, the height of a touchdown, while it spins down
        self._awaits_odometry = False  # whether a sinking vehicle is caught if odometry returns
        self._killed = False  # whether an emergency stop is known to have worked

    @property
    def may_be_aloft(self) -> bool:
        unsure = self.phase in (Phase.SPINNING_UP, Phase.SINKING) or self._stood_at is not None
        return unsure or self.phase in FLYING

    def step(self, seen: Situation, now: float) -> None:
        _STEPS[self.phase](self, seen._replace(phase=self.phase, elapsed=now - self.since), now)

    # Transitions

    def enter(self, phase: Phase, now: float) -> None:
        self.phase, self.since, self._land_at = phase, now, math.inf
        self._stood_at, self._awaits_odometry, self._killed = None, False, False
        self.commands.withdraw_question()
        self.guidance.stop_waiting()

    def brake(self, now: float, state: State | None = None, wait: float = math.inf) -> None:
        """Brake from the reference, or from a `state`. Then hold for `wait` seconds, and land."""
        self.guidance.brake(self.time, state or self.odometer.state_at(self.time), bool(state))
        self.enter(Phase.HOLDING, now)
        self._land_at = self.guidance.end + wait

    def descend(self, now: float, state: State | None = None) -> None:
        self.guidance.descend(self.time, state or self.odometer.state_at(self.time), bool(state))
        self._touchdown.forget()
        self.enter(Phase.DESCENDING, now)

    def abort(self, now: float, state: State | None = None) -> None:
        """A take-off is not held, as the vehicle may be scraping the ground."""
        if self.phase is Phase.CLIMBING or self.phase in LANDING:
            self.descend(now, state)
        else:
            land_at = self._land_at
            self.brake(now, state, self._safeguards.hold_time)
            self._land_at = min(land_at, self._land_at)

    def spin_down(self, seen: Situation, now: float) -> None:
        """A vehicle that was flying is caught again if it turns out to fall."""
        self.enter(Phase.DISARMING, now)
        self._stood_at = seen.state.position.z if seen.phase in FLYING else None

    def hand_over(self, now: float, awaits_odometry: bool = False) -> None:
        """Stop controlling. The autopilot lands the vehicle, or keeps it level while it sinks."""
        link, aloft = self._link, self.phase in FLYING and self._vehicle.gravity
        if link.can_land and (aloft or self.phase is Phase.DISARMING):
            link.hand_over(self.fallback.hover.command(1.0 if aloft else 0.0), now, 0.0)
            self.enter(Phase.HANDED_OVER, now)
        elif aloft:
            link.hand_over(self.fallback.hover.command(_SINKING[1][0]), now, 0.0)
            self.enter(Phase.SINKING, now)
            self.commands.latest = [0.0] * len(self.commands.latest)  # to spin down from
            self._awaits_odometry = awaits_odometry
        else:
            self.enter(Phase.DISARMING, now)

    def _catch(self, seen: Situation, now: float) -> None:
        """Take control of a vehicle that is in the air without it."""
        self.fallback.restart()
        self.descend(now, seen.state)
        self._fly(seen, now)

    # The step of each phase

    def _wait(self, seen: Situation, now: float) -> None:
        pass

    def _arm(self, seen: Situation, now: float) -> None:
        self._idle(seen, now)
        self._link.arm(now, seen.elapsed)
        if self._link.ready(now):
            self.enter(Phase.READY, now)

    def _idle(self, seen: Situation, now: float) -> None:
        self.commands.send_thrust(0.0, seen.time, now)

    def _spin_up(self, seen: Situation, now: float) -> None:
        if seen.elapsed < _SPIN_UP[0][-1] and seen.climbed < ON_THE_PAD:
            lift = float(np.interp(seen.elapsed, *_SPIN_UP))
            self.commands.send_thrust(lift * self._vehicle.weight, seen.time, now)
        else:
            self.guidance.take_off(seen.time, seen.state)
            self.enter(Phase.CLIMBING, now)
            self._fly(seen._replace(elapsed=0.0), now)

    def _climb(self, seen: Situation, now: float) -> None:
        if now >= self.guidance.end:
            self.enter(Phase.HOLDING, now)
        self._fly(seen, now)

    def _hold(self, seen: Situation, now: float) -> None:
        if now >= self._land_at and not self._vehicle.gravity:
            self.enter(Phase.DISARMING, now)
            return
        if now >= self._land_at:
            self.descend(now)
        elif self.guidance.join(seen.time, seen.state):
            self.enter(Phase.TRACKING, now)
            self.commands.arbiter.begin()
        self._fly(seen, now)

    def _fly(self, seen: Situation, now: float) -> None:
        row = self.guidance.row(seen.time)
        command = self.fallback.command(seen._replace(phase=self.phase), row)
        if self.phase is Phase.TRACKING:
            self.commands.ask_policy(command, seen.time, now)
        else:
            self.commands.send(command, seen.time, now)

    def _land(self, seen: Situation, now: float) -> None:
        """Descend until something seems to carry the vehicle, and then test that."""
        self._touchdown.update(seen)
        if self._touchdown.confirmed:
            self.spin_down(seen, now)
            self.step(seen, now)
        elif self._touchdown.suspected and not seen.blind:
            if self.phase is Phase.DESCENDING:
                self.enter(Phase.TOUCHING_DOWN, now)
            lift = float(np.interp(now - self.since, *_FEELING))
            command = self.fallback.feeling(seen, self.guidance.row(seen.time), lift)
            self.commands.send(command, seen.time, now)
        else:
            if self.phase is Phase.TOUCHING_DOWN:
                self.enter(Phase.DESCENDING, now)
            self._fly(seen, now)

    def _disarm(self, seen: Situation, now: float) -> None:
        link, elapsed = self._link, seen.elapsed
        if elapsed > _SLIP_WATCH or seen.jump or not link.listening:
            self._stood_at = None
        if self._stood_at is not None and seen.state.position.z < self._stood_at - _SLIPPED:
            self._catch(seen, now)
            return
        if link.listening:
            share = max(1.0 - elapsed / _SPIN_DOWN, 0.0) if self._vehicle.gravity else 0.0
            self.commands.send_thrust(share * self.commands.latest[0], seen.time, now)
        if elapsed >= _SPIN_DOWN:
            link.disarm(now, elapsed - _SPIN_DOWN)
        self._await_disarming(seen, now)

    def _await_landing(self, seen: Situation, now: float) -> None:
        if seen.elapsed and self._link.armed:
            self._link.hand_over(self.commands.latest, now, seen.elapsed)
        self._await_disarming(seen, now)

    def _sink(self, seen: Situation, now: float) -> None:
        """The motors run until it must have come down through the whole geofence."""
        depth = self._safeguards.fence_max[2] - self._safeguards.fence_min[2]
        if self._awaits_odometry and self.odometer.is_steady(now):
            self._catch(seen, now)
        elif seen.elapsed > max(_SINKING[0][-1], depth / _LEAST_SINK):
            self.enter(Phase.DISARMING, now)
        elif seen.elapsed:
            lift = float(np.interp(seen.elapsed, *_SINKING))
            self._link.hand_over(self.fallback.hover.command(lift), now, seen.elapsed)

    def _await_disarming(self, seen: Situation, now: float) -> None:
        gone = seen.elapsed > _GONE and not self._link.connected
        if not self._link.armed and (gone or self._has_reported(_REPORT_LAG, now)):
            self.enter(Phase.DISARMED, now)

    def _stop(self, seen: Situation, now: float) -> None:
        """Once that is known to have worked, a pilot who arms again is left alone."""
        self._killed |= not self._link.armed and self._has_reported(_KILL_LAG, now)
        if not self._killed:
            self._link.kill(now)

    def _has_reported(self, lag: float, now: float) -> bool:
        return min(now, self._link.reported_at) > self.since + lag


_STEPS: dict[Phase, Callable[[StateMachine, Situation, float], None]] = {
    Phase.DISARMED: StateMachine._wait,
    Phase.ARMING: StateMachine._arm,
    Phase.READY: StateMachine._idle,
    Phase.SPINNING_UP: StateMachine._spin_up,
    Phase.CLIMBING: StateMachine._climb,
    Phase.HOLDING: StateMachine._hold,
    Phase.TRACKING: StateMachine._fly,
    Phase.DESCENDING: StateMachine._land,
    Phase.TOUCHING_DOWN: StateMachine._land,
    Phase.DISARMING: StateMachine._disarm,
    Phase.HANDED_OVER: StateMachine._await_landing,
    Phase.SINKING: StateMachine._sink,
    Phase.RELEASED: StateMachine._await_disarming,
    Phase.STOPPED: StateMachine._stop,
}
