"""The reference that the supervisor follows: the planner's, or a manoeuvre of its own."""

import math
from collections.abc import Sequence

from symtrack_ros.geometry import Floats, Vec3
from symtrack_ros.planning.schedule import ReferenceBuffer
from symtrack_ros.safety.manoeuvres import Manoeuvre, Manoeuvres
from symtrack_ros.safety.settings import Safeguards
from symtrack_ros.vehicles import Vehicle
from symtrack_ros.vehicles.state import STATE, VELOCITY, State

Row = Sequence[float]  # `STATE_COLUMNS`, then the action

CLEARANCE = 0.1  # m above the take-off, that a mission must keep
LEAST_HORIZON = 0.3  # s of reference ahead, under which the planner is dead
JOINING_TIME = 3.0  # s that the planner has to respond
_JOINING_ANGLE = 0.5  # rad, between the vehicle and a reference that it joins


class Guidance:
    """A change begins from the reference's own motion, or from a `state` that has left it."""

    def __init__(self, vehicle: Vehicle, safeguards: Safeguards) -> None:
        self._manoeuvres, self._upright = Manoeuvres(vehicle), bool(vehicle.gravity)
        self._safeguards = safeguards
        self._manoeuvre: Manoeuvre | None = None  # None while it follows the schedule
        self.schedule = ReferenceBuffer()
        self.pad = 0.0  # m, the z at which it took off
        self.join_by = math.inf  # until when it waits for a mission's reference
        self.refused = False  # whether some of that reference was out of bounds

    @property
    def joining(self) -> bool:
        return self.join_by < math.inf

    @property
    def end(self) -> float:
        """When the manoeuvre comes to rest."""
        return self._manoeuvre.end if self._manoeuvre else math.inf

    def row(self, time: float) -> Row | None:
        if self._manoeuvre:
            return self._manoeuvre.row(time)
        self.schedule.forget_before(time - 0.1)
        return self.schedule.at(time)

    def await_schedule(self, now: float) -> None:
        self.schedule, self.join_by = ReferenceBuffer(), now + JOINING_TIME

    def stop_waiting(self) -> None:
        self.join_by, self.refused = math.inf, False

    def add(self, times: Sequence[float], rows: Sequence[Row]) -> None:
        floor = self.pad + CLEARANCE if self._upright else -math.inf
        if all(self._safeguards.inside(row) and row[2] >= floor for row in rows):
            self.schedule.add(times, rows)
        else:
            self.refused = True

    def join(self, time: float, state: State) -> bool:
        """Follow the awaited schedule if it begins where the vehicle is. Return whether it does."""
        row = self.schedule.at(time) if self.joining else None
        if not (row and self.schedule.at(time + 1.5 * LEAST_HORIZON)):
            return False
        goal = State.from_columns(row[STATE])
        gap = math.dist(state.position, goal.position) + math.dist(state.velocity, goal.velocity)
        near = gap < 0.5 * self._safeguards.max_error
        if joined := near and self.misalignment(state, goal) < _JOINING_ANGLE:
            self._manoeuvre = None
        return joined

    def take_off(self, time: float, state: State) -> None:
        self._manoeuvre = self._manoeuvres.take_off(state, self._safeguards.takeoff_height, time)

    def brake(self, time: float, state: State, afresh: bool) -> None:
        self._manoeuvre = self._manoeuvres.brake(self._motion(time, state, afresh), time)

    def descend(self, time: float, state: State, afresh: bool) -> None:
        self._manoeuvre = self._manoeuvres.land(self._motion(time, state, afresh), self.pad, time)

    def _motion(self, time: float, state: State, afresh: bool) -> Floats:
        if self._manoeuvre and not afresh:
            return self._manoeuvre.motion(time)
        motion = None if afresh else self._manoeuvres.motion_in(self.schedule, time)
        return self._manoeuvres.motion_of([state.columns()]) if motion is None else motion

    def misalignment(self, state: State, goal: State) -> float:
        """In rad. A multirotor's yaw is left out, as it is not the policy's doing."""
        turn = (goal.attitude.inverse() * state.attitude).chord()
        return math.hypot(*turn[: 2 if self._upright else 3])

    def reach(self, time: float, state: State) -> Vec3:
        """Where braking now would end, if the schedule is too short to show that; else, here."""
        velocity = state.velocity
        seconds = 1.9 * velocity.norm() / self._manoeuvres.deceleration
        later = self.schedule.at(time + 0.75)
        slowing = later and Vec3(*later[VELOCITY]).dot(velocity) < 0.7 * velocity.dot(velocity)
        return state.position + velocity * (0.5 * seconds * (seconds > 1.6 and not slowing))
