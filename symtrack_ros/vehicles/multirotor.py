"""The multirotor's vehicle file."""

from __future__ import annotations

from typing import Annotated, ClassVar, Literal

import numpy as np
import pydantic

from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import ANY_CASE, NonNegative, Number, Positive, Schema, Triple
from symtrack_ros.geometry import UP, Floats, Scalars, Vec3
from symtrack_ros.vehicles.authority import require_rotor_authority
from symtrack_ros.vehicles.base import GRAVITY, Limits, Pending, Vehicle
from symtrack_ros.vehicles.rotors import Model, air_force, spin_rotors, steady_speeds, wrench_of
from symtrack_ros.vehicles.state import State

MAX_HOVER_THROTTLE = 0.9  # the rest of each rotor's thrust is needed to steer
_MOST_THRUST = 30.0  # times the weight; racers have up to about 15
_SPREADS = 0.03, 5.0  # of the radius of gyration over the longest arm, which is usually about 0.5
_MOST_REACTION = 5.0  # of torque_per_thrust over that arm

PerAxis = tuple[NonNegative, NonNegative, NonNegative]


class Rotor(Schema):
    position: Triple  # m, body frame, from the centre of mass; it pushes along body z
    spin: Annotated[Literal["cw", "ccw"], ANY_CASE]  # as seen from above


class Multirotor(Vehicle, kind="multirotor"):
    """Its action is the thrust of each rotor."""

    gravity: ClassVar[float] = GRAVITY
    action: ClassVar[str] = "rotors"
    example_mission: ClassVar[str] = "figure_eight"
    firm_limits: ClassVar[bool] = False  # they are what policies are trained for

    rotors: Annotated[tuple[Rotor, ...], pydantic.Field(max_length=16)]
    max_thrust: Positive
    torque_per_thrust: Positive
    motor_time_constant: Annotated[Number, pydantic.Field(ge=0, le=0.5)]
    drag: PerAxis = (0.0, 0.0, 0.0)
    quadratic_drag: PerAxis = (0.0, 0.0, 0.0)
    angular_drag: PerAxis = (0.0, 0.0, 0.0)
    translational_lift: NonNegative = 0.0
    rate_gain: tuple[Positive, Positive, Positive] | None = None

    @pydantic.model_validator(mode="after")
    def _check_it_can_fly(self) -> Multirotor:
        if len(self.rotors) < 4:
            raise ValueError(f"rotors: a multirotor needs four or more, not {len(self.rotors)}")
        allocation = self.allocation()
        rows = allocation / (np.linalg.norm(allocation, axis=1, keepdims=True) + 1e-12)
        if np.linalg.matrix_rank(rows, tol=1e-3) < 4:
            raise ValueError(
                "the rotors cannot set thrust, roll, pitch and yaw independently: "
                "check their positions, and that neighbours spin opposite ways"
            )
        hover = self.hover_thrusts()
        if hover.min() <= 0:
            raise ValueError(
                f"the vehicle cannot hover: rotor {hover.argmin() + 1} would have to pull "
                "downwards; positions are measured from the centre of mass"
            )
        if hover.max() > MAX_HOVER_THROTTLE * self.max_thrust:
            raise ValueError(
                f"the vehicle cannot hover: {self.mass:g} kg needs {hover.max():.3g} N from rotor "
                f"{hover.argmax() + 1}, over {MAX_HOVER_THROTTLE:.0%} of max_thrust "
                f"({self.max_thrust:g} N per rotor)"
            )
        return self

    def require_plausible(self) -> None:
        arm = max(np.hypot(*rotor.position[:2]) for rotor in self.rotors)
        thrust = self.max_thrust * len(self.rotors) / self.weight
        spread = np.sqrt(np.diag(self.inertia).max() / self.mass) / arm
        for wrong, problem in (
            (
                thrust > _MOST_THRUST,
                f"its rotors lift {thrust:.0f} times its weight: max_thrust is in N, for one rotor",
            ),
            (
                not _SPREADS[0] < spread < _SPREADS[1],
                f"its radius of gyration is {spread:.2g} times its longest arm: "
                "inertia is in kg m², and positions are in m",
            ),
            (
                self.torque_per_thrust > _MOST_REACTION * arm,
                "torque_per_thrust is far longer than its arms: it is in m",
            ),
        ):
            if wrong:
                raise SymtrackError(f"check the units of {self.name}, as {problem}")

    def require_steerable(self) -> None:
        require_rotor_authority(self)

    def allocation(self) -> Floats:
        """(4, rotors): rotor thrusts to total thrust and body torque."""
        x, y, _ = np.array([rotor.position for rotor in self.rotors]).T
        # A clockwise rotor turns the body anticlockwise, which is positive about z.
        reaction = np.array([1.0 if rotor.spin == "cw" else -1.0 for rotor in self.rotors])
        return np.array([np.ones_like(x), y, -x, reaction * self.torque_per_thrust])

    def hover_thrusts(self) -> Floats:
        return np.asarray(np.linalg.pinv(self.allocation())[:, 0] * self.weight)

    def inputs(self) -> dict[str, tuple[float, float]]:
        return {f"rotor_{index + 1}": (0.0, self.max_thrust) for index in range(len(self.rotors))}

    def limits(self) -> Limits:
        return Limits(rate=4.0, angular_acceleration=25.0, tilt=np.radians(50.0))

    def wrench(self, state: State, action: Scalars) -> tuple[Vec3, Vec3]:
        model = Model.of(self)
        thrust, torque = wrench_of(model, action)
        force = air_force(model, state.body_velocity()) + UP * thrust
        return force, torque - state.rate.scale(model.angular_drag)

    def settled(self, command: Scalars, period: float) -> Pending:
        """The commands in transit, then the rotors' present thrusts if they lag."""
        return (*super().settled(command, period), *[command] * (self.motor_time_constant > 0))

    def actuate(self, pending: Pending, command: Scalars, period: float) -> tuple[Pending, Scalars]:
        if not self.motor_time_constant:
            return super().actuate(pending, command, period)
        model = Model.of(self, period)
        in_transit, asked = super().actuate(pending[:-1], command, period)
        speeds, thrusts = spin_rotors(model, steady_speeds(model, pending[-1]), asked)
        return (*in_transit, [speed * speed for speed in speeds]), thrusts
