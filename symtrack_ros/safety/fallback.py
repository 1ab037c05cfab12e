"""The supervisor's own controller, which flies whatever the policy does not."""

from collections.abc import Sequence

from symtrack_ros.control.policy import Policy
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.geometry import UP, Vec3
from symtrack_ros.geometry.scalar import clip
from symtrack_ros.safety.guidance import CLEARANCE, Row
from symtrack_ros.safety.hindsight import Hindsight
from symtrack_ros.safety.odometry import Odometer
from symtrack_ros.safety.phases import LANDING, Phase
from symtrack_ros.safety.situation import Situation
from symtrack_ros.vehicles.actions import within_max_rate
from symtrack_ros.vehicles.state import State

ON_THE_PAD = 0.03  # m above where it stood, within which a foot may still touch
_PAD_RATE = 1.5  # rad/s there; the ground resists a turn, and more would wind the autopilot up
_LIFT_OFF_TIME = 0.4  # s
_SOFTNESS = 0.6
_HOVER_MEMORY = 1.0  # s
# Low gains, which are stable with several times the lag and the noise:
_TILT_GAIN = 3.0  # 1/s, from tilt to rate
_BRAKING_GAIN, _MOST_LEAN = 0.1, 0.25  # rad per m/s; rad
_CLIMB_GAIN, _HEIGHT_GAIN = 0.3, 0.4  # shares of the hover thrust per m/s, and per m


class Fallback:
    """It steps on the commands that were really sent, so it can take over at any step."""

    def __init__(self, policy: Policy, yaw_gain: float) -> None:
        self._vehicle, self._tracker = policy.info.vehicle, Tracker(policy, "geometric", yaw_gain)
        self._hindsight, self._used = Hindsight(self._vehicle.period), 0.0
        self.start_flight()

    def start_flight(self) -> None:
        self.hover_thrust = self._vehicle.weight  # N, learned in flight
        self.low_gains = False
        self.restart()

    def restart(self) -> None:
        """Forget the estimate, after a time in which the vehicle did not obey its model."""
        self._tracker.reset()

    def state_at(self, time: float, odometer: Odometer) -> State:
        """Return a new sample brought up to date, or else the prediction."""
        fresh, self._used = odometer.measured_at > self._used, odometer.measured_at
        if not (odometer.state and (predicted := self._tracker.prediction(time))):
            return odometer.state_at(time)
        self._hindsight.record(time, self._tracker.expected_changes())
        if not fresh:
            return predicted
        return self._hindsight.carried(odometer.state, odometer.measured_at, time)

    def command(self, seen: Situation, row: Row | None) -> list[float]:
        state = seen.state
        if not self._vehicle.gravity:
            return self._tracker.step_flat(seen.time, state.columns(), row)
        if seen.blind:
            row = self._levelling(state, row[9] if row and seen.phase in LANDING else 0.0)
        elif row and seen.phase is not Phase.TRACKING:
            row = self._softened(row, seen.time)
        command = self._tracker.step_flat(seen.time, state.columns(), row)
        if self.low_gains and row:
            return self._gentle(state, State.from_columns(row[:13]))
        if seen.phase is Phase.CLIMBING and seen.climbed < ON_THE_PAD:
            if seen.elapsed > _LIFT_OFF_TIME:
                command[1:] = within_max_rate(Vec3(*command[1:]), _PAD_RATE)
        elif seen.phase not in LANDING and not seen.blind:
            lift = command[0] * state.attitude.matrix().z.z
            self.hover_thrust += (lift - self.hover_thrust) * self._vehicle.period / _HOVER_MEMORY
        return command

    def sent(self, command: Sequence[float]) -> None:
        self._tracker.sent_instead(command)

    def _softened(self, row: Row, time: float) -> Row:
        """Move the reference part of the way to the vehicle, which lowers the horizontal gains."""
        if not (expected := self._tracker.prediction(time)):
            return row
        goal, level = State.from_columns(row[:13]), Vec3(1.0, 1.0, 0.0)
        position = goal.position + (expected.position - goal.position).scale(level) * (1.0 - _SOFTNESS**2)
        velocity = goal.velocity + (expected.velocity - goal.velocity).scale(level) * (1.0 - _SOFTNESS)
        return [*goal._replace(position=position, velocity=velocity).columns(), *row[13:]]

    def _levelling(self, state: State, climb: float) -> Row:
        """The reference for a vehicle that is known only by prediction: level, and coasting."""
        level = state.attitude._replace(x=0.0, y=0.0).normalized()
        twist = *state.velocity[:2], climb, 0.0, 0.0, 0.0
        return [*state.position, *level, *twist, *self._vehicle.rest_action()]

    def _gentle(self, state: State, goal: State) -> list[float]:
        """Slow down, and follow the goal's height."""
        axes = state.attitude.matrix()
        lean = (state.velocity._replace(z=0.0) * -_BRAKING_GAIN).bounded(_MOST_LEAN)
        wanted = axes.project((UP + lean).unit())
        lift = _CLIMB_GAIN * (goal.velocity.z - state.velocity.z)
        lift += _HEIGHT_GAIN * (goal.position.z - state.position.z)
        thrust = self.hover_thrust * (1.0 + clip(lift, -0.3, 0.35)) / max(axes.z.z, 0.7)
        return [thrust, -_TILT_GAIN * wanted.y, _TILT_GAIN * wanted.x, 0.0]
