"""The vehicle file."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
from numpy.typing import NDArray

from symtrack_ros.assets import locate
from symtrack_ros.files import NonNegative, Number, Positive, Schema, Triple, read_yaml

GRAVITY = 9.81  # m/s²
MAX_HOVER_THROTTLE = 0.9  # the rest of each rotor's thrust is needed to steer
MAX_DELAY_STEPS = 25  # each command in transit is part of the state that training compiles

_ANY_CASE = pydantic.BeforeValidator(lambda text: text.lower() if isinstance(text, str) else text)
PerAxis = tuple[NonNegative, NonNegative, NonNegative]


class Rotor(Schema):
    position: Triple  # m, body frame, from the centre of mass; it pushes along body z
    spin: Annotated[Literal["cw", "ccw"], _ANY_CASE]  # as seen from above


class Vehicle(Schema):
    """A multirotor in SI units. docs/vehicles.md describes each key."""

    format_version: Literal[1] = 1
    kind: Annotated[Literal["multirotor"], _ANY_CASE]
    name: Annotated[str, pydantic.Field(min_length=1, max_length=100)]
    mass: Positive
    inertia: tuple[Triple, Triple, Triple]
    rotors: Annotated[tuple[Rotor, ...], pydantic.Field(max_length=16)]
    max_thrust: Positive
    torque_per_thrust: Positive
    motor_time_constant: Annotated[Number, pydantic.Field(ge=0, le=0.5)]
    drag: PerAxis = (0.0, 0.0, 0.0)
    quadratic_drag: PerAxis = (0.0, 0.0, 0.0)
    angular_drag: PerAxis = (0.0, 0.0, 0.0)
    translational_lift: NonNegative = 0.0
    delay: Annotated[Number, pydantic.Field(ge=0, le=0.1)]
    control_rate: Annotated[Number, pydantic.Field(ge=25, le=1000)]
    rate_gain: tuple[Positive, Positive, Positive] | None = None

    @pydantic.field_validator("inertia", mode="before")
    @classmethod
    def _expand_diagonal(cls, value: Any) -> Any:
        if not isinstance(value, list | tuple) or len(value) != 3:
            raise ValueError("give three numbers (the diagonal) or three rows of three")
        if any(isinstance(row, list | tuple) for row in value):
            return value
        return [[entry if i == j else 0.0 for j in range(3)] for i, entry in enumerate(value)]

    @pydantic.field_validator("inertia")
    @classmethod
    def _check_inertia(cls, value: Any) -> Any:
        matrix = np.array(value)
        if not np.allclose(matrix, matrix.T, rtol=0, atol=1e-6 * abs(matrix).max()):
            raise ValueError("the matrix must be symmetric")
        if np.linalg.eigvalsh(matrix)[0] <= 0:
            raise ValueError("every principal moment must be positive")
        return value

    @pydantic.model_validator(mode="after")
    def _check_it_can_fly(self) -> Vehicle:
        if len(self.rotors) < 4:
            raise ValueError(f"rotors: a multirotor needs four or more, not {len(self.rotors)}")
        if self.delay * self.control_rate > MAX_DELAY_STEPS + 1e-9:
            raise ValueError(f"delay is over the limit of {MAX_DELAY_STEPS} control periods")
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

    @property
    def weight(self) -> float:
        return self.mass * GRAVITY

    @property
    def period(self) -> float:
        return 1.0 / self.control_rate

    def allocation(self) -> NDArray[np.float64]:
        """(4, rotors): rotor thrusts to total thrust and body torque."""
        x, y, _ = np.array([rotor.position for rotor in self.rotors]).T
        # A clockwise rotor turns the body anticlockwise, which is positive about z.
        reaction = np.array([1.0 if rotor.spin == "cw" else -1.0 for rotor in self.rotors])
        return np.array([np.ones_like(x), y, -x, reaction * self.torque_per_thrust])

    def hover_thrusts(self) -> NDArray[np.float64]:
        return np.asarray(np.linalg.pinv(self.allocation())[:, 0] * self.weight)

    def differences(self, other: Vehicle) -> list[str]:
        """The keys in which the two differ as machines; the name is only a label."""
        keys = [key for key in Vehicle.model_fields if key not in ("name", "format_version")]
        return [key for key in keys if getattr(self, key) != getattr(other, key)]


def load_vehicle(name_or_path: str | Path) -> Vehicle:
    return read_yaml(Vehicle, locate("vehicle", name_or_path))
