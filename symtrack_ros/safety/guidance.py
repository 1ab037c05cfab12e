"""The reference that the supervisor follows: the planner's, or a manoeuvre of its own."""

import math
from collections.abc import Sequence

from symtrack_ros.geometry import Floats, Quaternion, Vec3
from symtrack_ros.planning.schedule import Schedule
from symtrack_ros.safety.manoeuvres import Manoeuvre, Manoeuvres
from symtrack_ros.vehicles import Vehicle
from symtrack_ros.vehicles.state import State

Row = Sequence[float]  # `STATE_COLUMNS`, then the action


class Guidance:
    """A change begins from the reference's own motion, or from a `state` that has left it."""

    def __init__(self, vehicle: Vehicle) -> None:
        self._manoeuvres, self._upright = Manoeuvres(vehicle), bool(vehicle.gravity)
        self._rest = list(vehicle.rest_action())
        self._manoeuvre: Manoeuvre | None = None  # None while it follows the schedule
        self.schedule = Schedule()

    @property
    def end(self) -> float:
        """When the manoeuvre comes to rest."""
        return self._manoeuvre.end if self._manoeuvre else math.inf

    def row(self, time: float) -> Row | None:
        if self._manoeuvre:
            return self._manoeuvre.row(time)
        self.schedule.forget_before(time - 0.1)
        return self.schedule.at(time)

    def levelling(self, state: State, climb: float) -> Row:
        """For a vehicle that is known only by prediction: level, and going on as it is."""
        level = state.attitude._replace(x=0.0, y=0.0).normalized()
        return [*state.position, *level, *state.velocity[:2], climb, 0.0, 0.0, 0.0, *self._rest]

    def follow_schedule(self) -> None:
        self._manoeuvre = None

    def take_off(self, time: float, state: State, height: float) -> None:
        self._manoeuvre = self._manoeuvres.take_off(state, height, time)

    def brake(self, time: float, state: State, afresh: bool) -> None:
        self._manoeuvre = self._manoeuvres.brake(self._motion(time, state, afresh), time)

    def descend(self, time: float, state: State, afresh: bool, ground: float) -> None:
        self._manoeuvre = self._manoeuvres.land(self._motion(time, state, afresh), ground, time)

    def _motion(self, time: float, state: State, afresh: bool) -> Floats:
        if self._manoeuvre and not afresh:
            return self._manoeuvre.motion(time)
        motion = None if afresh else self._manoeuvres.motion_in(self.schedule, time)
        return self._manoeuvres.motion_of([state.columns()]) if motion is None else motion

    def misalignment(self, state: State, row: Row) -> float:
        """In rad. A multirotor's yaw is left out, as it is not the policy's doing."""
        turn = (Quaternion(*row[3:7]).inverse() * state.attitude).chord()
        return math.hypot(*turn[: 2 if self._upright else 3])

    def reach(self, time: float, state: State) -> Vec3:
        """Where braking now would end, if the schedule is too short to show that; else, here."""
        velocity = state.velocity
        seconds = 1.9 * velocity.norm() / self._manoeuvres.deceleration
        later = self.schedule.at(time + 0.75)
        slowing = later and Vec3(*later[7:10]).dot(velocity) < 0.7 * velocity.dot(velocity)
        return state.position + velocity * (0.5 * seconds * (seconds > 1.6 and not slowing))
