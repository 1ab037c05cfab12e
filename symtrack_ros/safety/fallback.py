"""The supervisor's own controller, which flies whatever the policy does not."""

import math
from collections.abc import Sequence

from symtrack_ros.control.policy import Policy
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.geometry import UP, ZERO, Vec3
from symtrack_ros.geometry.scalar import clip
from symtrack_ros.safety.guidance import Row
from symtrack_ros.safety.hover import Hover
from symtrack_ros.safety.latency import LatencyCompensator
from symtrack_ros.safety.odometry import OdometryFilter
from symtrack_ros.safety.phases import LANDING, Phase
from symtrack_ros.safety.reckoning import Reckoning
from symtrack_ros.safety.situation import Situation
from symtrack_ros.vehicles.actions import within_max_rate
from symtrack_ros.vehicles.state import ACTION, STATE, State

ON_THE_PAD = 0.03  # m above where it stood, within which a foot may still touch
_PAD_RATE = 1.5  # rad/s there; the ground resists a turn, and more would wind the autopilot up
_LIFT_OFF_TIME = 0.4  # s before that limit applies, in which it has to right itself from a slope
# Its own manoeuvres use this share of the horizontal bandwidth. They need no more, and the whole
# of it rocks a vehicle that is lighter or later than its file while the estimator settles.
_SOFTNESS = 0.6
# After a jump the odometry may be another body's, and after a dropout the estimator is astray.
# Until the one would have shown and the other has settled, commands stay mild.
_DOUBT_TIME, _DOUBTFUL_RATE = 0.6, 2.5  # s; rad/s
_MILD_LIFTS = 0.6, 1.35  # of the hover thrust; also without odometry, and on low gains
_LEVELLING_GAIN = 10.0  # 1/s, without odometry; no measurement is fed back, so it cannot rock
# Low gains, which are stable with several times the lag and the noise:
_TILT_GAIN, _DAMPING = 4.5, 0.5  # rad/s per rad of tilt, and per rad/s
_VELOCITY_MEMORY = 0.05  # s; a noisier velocity would drive the thrust from limit to limit
_BRAKING_GAIN, _MOST_LEAN = 0.1, 0.25  # rad per m/s; rad
_CLIMB_GAIN, _HEIGHT_GAIN = 0.35, 0.6  # shares of the hover thrust per m/s, and per m


class Fallback:
    """It steps on the commands that were really sent, so it can take over at any step."""

    def __init__(self, policy: Policy, yaw_gain: float) -> None:
        self._vehicle = policy.info.vehicle
        self._tracker = Tracker(policy, "geometric", yaw_gain, repair_twist=False)
        self._latency, self._used = LatencyCompensator(self._vehicle.period), 0.0
        self._most_thrust = float(self._vehicle.action_range()[1].sum())
        self._velocity = ZERO  # m/s, smoothed
        self.start_flight()

    def start_flight(self) -> None:
        self.hover, self.low_gains, self._doubted_at = Hover(self._vehicle), False, -math.inf
        self._reckoning = Reckoning(self._vehicle.period, self.hover.rate_lag)
        self.restart()

    def restart(self) -> None:
        """Forget the estimate, after a time in which the vehicle did not obey its model."""
        self._tracker.reset()

    def lower_gains(self) -> None:
        self.low_gains = True
        self.hover.distrust_recent()

    def state_at(self, time: float, odometer: OdometryFilter) -> State:
        """Return a new sample brought up to date, or else the prediction."""
        fresh, self._used = odometer.measured_at > self._used, odometer.measured_at
        if fresh and odometer.state:
            self._reckoning.measure(odometer.state.attitude)
        if not (odometer.state and (predicted := self._tracker.prediction(time))):
            return odometer.state_at(time)
        self._latency.record(time, self._tracker.expected_changes())
        if not fresh:
            return predicted
        return self._latency.carried(odometer.state, odometer.measured_at, time)

    def command(self, seen: Situation, row: Row | None) -> list[float]:
        state = seen.state
        if not self._vehicle.gravity:
            return self._tracker.step_flat(seen.time, state.columns(), row)
        if row and seen.phase is not Phase.TRACKING:
            row = self._softened(row, seen.time)
        command = self._tracker.step_flat(seen.time, state.columns(), row)
        smoothing = min(self._vehicle.period / _VELOCITY_MEMORY, 1.0)
        self._velocity += (state.velocity - self._velocity) * smoothing
        if seen.jump is not None or seen.blind:
            self._doubted_at = seen.time
        doubtful = seen.time < self._doubted_at + _DOUBT_TIME
        on_the_pad = seen.phase is Phase.CLIMBING and seen.climbed < ON_THE_PAD
        self._learn(seen, doubtful or on_the_pad or seen.phase is Phase.TOUCHING_DOWN)
        if seen.blind:
            landing = seen.phase in LANDING
            return self._levelling(state, seen.goal.velocity.z if seen.goal and landing else 0.0)
        if self.low_gains and row:
            return self._gentle(state, State.from_columns(row[STATE]))
        if doubtful:
            turn = within_max_rate(Vec3(*command[1:]) - self.hover.trim, _DOUBTFUL_RATE)
            return self._mild(command[0] / self.hover.thrust, turn)
        if on_the_pad and seen.elapsed > _LIFT_OFF_TIME:
            command[1:] = within_max_rate(Vec3(*command[1:]), _PAD_RATE)
        return command

    def feeling(self, seen: Situation, row: Row | None, lift: float) -> list[float]:
        """Return the command that tests a touchdown. Only low gains steer without a fight."""
        _, *rates = self.command(seen, row)
        thrust, *trim = self.hover.command(lift)
        return [thrust, *(rates if self.low_gains else trim)]

    def sent(self, command: Sequence[float]) -> None:
        self._tracker.sent_instead(command)
        if self._vehicle.gravity:
            self._reckoning.command(Vec3(*command[1:]) - self.hover.trim)

    def _learn(self, seen: Situation, spoiled: bool) -> None:
        if seen.blind:
            self.hover.trust_until(seen.time - seen.age)
        elif spoiled or not self._tracker.prediction(seen.time):
            self.hover.distrust_recent()
        else:
            calm = seen._replace(state=seen.state._replace(velocity=self._velocity))
            self.hover.learn(calm, self._tracker.unexplained_spin())

    def _softened(self, row: Row, time: float) -> Row:
        """Move the reference part of the way to the vehicle, which lowers the horizontal gains."""
        if not (expected := self._tracker.prediction(time)):
            return row
        goal, level = State.from_columns(row[STATE]), Vec3(1.0, 1.0, 0.0)
        shift = (expected.position - goal.position).scale(level) * (1.0 - _SOFTNESS**2)
        drift = (expected.velocity - goal.velocity).scale(level) * (1.0 - _SOFTNESS)
        goal = goal._replace(position=goal.position + shift, velocity=goal.velocity + drift)
        return [*goal.columns(), *row[ACTION]]

    def _levelling(self, state: State, climb: float) -> list[float]:
        """Level a vehicle that is known only by reckoning, and let it coast."""
        tilt = UP.cross(self._reckoning.attitude.matrix().project(UP))
        turn = within_max_rate(tilt * _LEVELLING_GAIN, _DOUBTFUL_RATE)
        return self._mild(1.0 + _CLIMB_GAIN * (climb - state.velocity.z), turn)

    def _gentle(self, state: State, goal: State) -> list[float]:
        """Slow down, and follow the goal's height."""
        axes = state.attitude.matrix()
        lean = (self._velocity._replace(z=0.0) * -_BRAKING_GAIN).bounded(_MOST_LEAN)
        tilt = UP.cross(axes.project((UP + lean).unit()))
        turn = tilt * _TILT_GAIN - state.rate._replace(z=0.0) * _DAMPING
        lift = 1.0 + _CLIMB_GAIN * (goal.velocity.z - self._velocity.z)
        lift += _HEIGHT_GAIN * (goal.position.z - state.position.z)
        return self._mild(lift / max(axes.z.z, 0.5), turn)

    def _mild(self, lift: float, turn: Vec3) -> list[float]:
        thrust, *rates = self.hover.command(clip(lift, *_MILD_LIFTS), turn)
        return [min(thrust, self._most_thrust), *within_max_rate(Vec3(*rates))]
