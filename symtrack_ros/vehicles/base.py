"""What every kind of vehicle is: a rigid body with bounded inputs that arrive after a delay."""

from __future__ import annotations

import abc
import math
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
import pydantic

from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import ANY_CASE, Number, Positive, Schema, Triple
from symtrack_ros.geometry import IDENTITY, UP, ZERO, Floats, Mat3, Scalar, Scalars, Vec3
from symtrack_ros.geometry.scalar import clip, dot
from symtrack_ros.plugins import VARIABLE, load_plugins
from symtrack_ros.vehicles.state import REST, State

GRAVITY = 9.81  # m/s²
MAX_DELAY_STEPS = 25  # each command in transit is part of the state that training compiles
FREEDOMS = ("x", "y", "z", "roll", "pitch", "yaw")
KINDS: dict[str, type[Vehicle]] = {}

Pending = tuple[Scalars, ...]  # the actuators' state, each entry in the units of an action
Accelerations = tuple[Vec3, Vec3]  # m/s² in the world frame, and rad/s² in the body frame


def _expand_diagonal(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 3:
        raise ValueError("give three numbers (the diagonal) or three rows of three")
    if any(isinstance(row, list | tuple) for row in value):
        return value
    return [[entry if i == j else 0.0 for j in range(3)] for i, entry in enumerate(value)]


def _check_inertia(value: Any) -> Any:
    matrix = np.array(value)
    if not np.allclose(matrix, matrix.T, rtol=0, atol=1e-6 * abs(matrix).max()):
        raise ValueError("the matrix must be symmetric")
    if np.linalg.eigvalsh(matrix)[0] <= 0:
        raise ValueError("every principal moment must be positive")
    return value


Inertia = Annotated[
    tuple[Triple, Triple, Triple],
    pydantic.BeforeValidator(_expand_diagonal),
    pydantic.AfterValidator(_check_inertia),
]


class Limits(NamedTuple):
    """What a plan may ask of the vehicle, besides its inputs' ranges."""

    speed: float = math.inf  # m/s
    acceleration: float = math.inf  # m/s²
    rate: float = math.inf  # rad/s
    angular_acceleration: float = math.inf  # rad/s², that the inputs' torque alone would give
    tilt: float = math.inf  # rad


def delay_shares(steps: Scalar, most_steps: float) -> Scalars:
    """A delay that is no whole number of steps splits each step between two commands."""
    ages = range(math.ceil(most_steps - 1e-9) + 1)
    return [clip(1.0 - abs(steps - age), 0.0, 1.0) for age in ages]


def delayed(commands: Pending, shares: Scalars) -> Scalars:
    """The mean command that acts during a step. `commands` are newest first."""
    return [dot(channel, shares) for channel in zip(*commands, strict=True)]


class Vehicle(Schema):
    """A vehicle file in SI units. docs/train.md describes each key.

    `class Mine(Vehicle, kind="mine")` adds a kind: its fields are the file's further keys, and it
    defines `inputs` and `wrench`. Validating a `Vehicle` gives the class that `kind` names.
    """

    gravity: ClassVar[float] = 0.0  # m/s²
    freedoms: ClassVar[tuple[str, ...]] = FREEDOMS  # the ways in which it can be made to move
    action: ClassVar[str] = "wrench"  # what the inputs are called as a whole
    example_mission: ClassVar[str] = "tour"
    firm_limits: ClassVar[bool] = True  # or a mission may raise `limits`, and not only lower them

    format_version: Literal[1] = 1
    kind: Annotated[str, ANY_CASE]
    name: Annotated[str, pydantic.Field(min_length=1, max_length=100)]
    mass: Positive
    inertia: Inertia
    delay: Annotated[Number, pydantic.Field(ge=0, le=0.1)]
    control_rate: Annotated[Number, pydantic.Field(ge=20, le=1000)]

    def __new__(cls, **keys: Any) -> Vehicle:
        if cls is Vehicle:
            raise TypeError("call the class of a kind, or Vehicle.model_validate")
        return super().__new__(cls)

    def __init_subclass__(cls, kind: str, **options: Any) -> None:
        super().__init_subclass__(**options)
        KINDS[kind] = cls

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _choose_kind(cls, data: Any, validate: Any) -> Any:
        if cls is not Vehicle or not isinstance(data, dict):
            return validate(data)
        load_plugins()
        kind = str(data.get("kind", "")).lower()
        if kind not in KINDS:
            raise ValueError(
                f"kind must be one of {', '.join(KINDS)}, not {kind!r:.60}; "
                f"a kind of your own needs its Python file in {VARIABLE}"
            )
        return KINDS[kind].model_validate(data)

    @pydantic.model_validator(mode="after")
    def _check_delay(self) -> Vehicle:
        if self.delay * self.control_rate > MAX_DELAY_STEPS + 1e-9:
            raise ValueError(f"delay is over the limit of {MAX_DELAY_STEPS} control periods")
        return self

    @abc.abstractmethod
    def inputs(self) -> dict[str, tuple[float, float]]:
        """The name and range of each entry of an action."""

    @abc.abstractmethod
    def wrench(self, state: State, action: Scalars) -> tuple[Vec3, Vec3]:
        """Every force (N) and torque (N m) but the weight, in the body frame.

        The inputs must enter linearly, and push the same way in the body frame in any state.
        """

    def limits(self) -> Limits:
        return Limits()

    def require_plausible(self) -> None:
        """Refuse what can only be a slip of units. Such a file opens, but is not used."""

    def require_steerable(self) -> None:
        """Refuse a vehicle that cannot be steered both ways from rest. Its file still opens.

        A kind may reach some of its freedoms only by turning, so it adds its own test of each axis.
        """
        self.rest_action()  # which refuses an input that rests at the end of its range

    def require_flyable(self) -> None:
        """Make both checks. Units come first, as a slip of those also distorts the steering."""
        self.require_plausible()
        self.require_steerable()

    @property
    def period(self) -> float:
        return 1.0 / self.control_rate

    @property
    def weight(self) -> float:
        return self.mass * self.gravity

    @property
    def free(self) -> list[float]:
        """1 for each of `FREEDOMS` that the vehicle has, and 0 for the rest."""
        return [float(freedom in self.freedoms) for freedom in FREEDOMS]

    @property
    def turns(self) -> bool:
        return any(self.free[3:])

    def channels(self) -> list[str]:
        return list(self.inputs())

    def action_range(self) -> Floats:
        """(2, inputs): the least and the most."""
        return np.array(list(self.inputs().values()), float).T

    def in_range(self, action: Scalars) -> Scalars:
        ranges = zip(action, self.inputs().values(), strict=True)
        return [clip(value, low, high) for value, (low, high) in ranges]

    def input_matrix(self) -> Floats:
        """(6, inputs): the force and torque of one unit of each input."""
        count = len(self.inputs())
        probes = np.eye(count + 1, count).tolist()
        wrenches = np.array([self.wrench(REST, probe) for probe in probes]).reshape(-1, 6)
        return np.transpose(wrenches[:-1] - wrenches[-1])

    def response(self) -> Floats:
        """(6, inputs): the linear and angular acceleration of one unit of each input."""
        forces, torques = np.split(self.input_matrix(), 2)
        return np.concatenate([forces / self.mass, np.linalg.solve(self.inertia, torques)])

    def action_for(self, state: State, accelerations: Accelerations) -> Scalars:
        """The action that comes nearest to giving these accelerations, without limits."""
        linear, angular = self.accelerations(state, [0.0] * len(self.inputs()))
        force = state.attitude.matrix().project(accelerations[0] - linear) * self.mass
        torque = Mat3.of(self.inertia) @ (accelerations[1] - angular)
        mixer = np.linalg.pinv(self.input_matrix()).tolist()
        return [dot(row, (*force, *torque)) for row in mixer]

    def rest_action(self) -> Scalars:
        action = self.action_for(REST, (ZERO, ZERO))
        for value, (name, (low, high)) in zip(action, self.inputs().items(), strict=True):
            if not low < value < high:
                raise SymtrackError(
                    f"{self.name} rests with {name} at {value:.3g}, which must be strictly inside "
                    f"its range, {low:g} to {high:g}: make opposed one-way thrusters one input"
                )
        return action

    def confine(self, state: State) -> State:
        """Without the attitude and rate, for a vehicle that has none."""
        return state if self.turns else state._replace(attitude=IDENTITY, rate=ZERO)

    def accelerations(self, state: State, action: Scalars) -> Accelerations:
        force, torque = self.wrench(state, action)
        gyroscopic = state.rate.cross(Mat3.of(self.inertia) @ state.rate)
        return (
            state.attitude.matrix() @ force * (1.0 / self.mass) - UP * self.gravity,
            Mat3.of(np.linalg.inv(self.inertia)) @ (torque - gyroscopic),
        )

    def move(self, state: State, action: Scalars, extra: Accelerations = (ZERO, ZERO)) -> State:
        """The dynamics f: one control period under a constant action, by the midpoint rule."""

        def advanced(slope: State, time: float) -> State:
            linear, angular = self.accelerations(slope, action)
            return self.confine(
                State(
                    state.position + slope.velocity * time,
                    state.attitude.turned(slope.rate * time),
                    state.velocity + (linear + extra[0]) * time,
                    state.rate + (angular + extra[1]) * time,
                )
            )

        return advanced(advanced(state, 0.5 * self.period), self.period)

    def _delay_shares(self, period: float) -> Scalars:
        return delay_shares(self.delay / period, self.delay / period)

    def settled(self, command: Scalars, period: float) -> Pending:
        """The actuators' state after `command` has long been sent, every `period` seconds."""
        return (command,) * (len(self._delay_shares(period)) - 1)

    def actuate(self, pending: Pending, command: Scalars, period: float) -> tuple[Pending, Scalars]:
        """Send a command; return the actuators' next state, and the action that they give."""
        commands = command, *pending
        return commands[:-1], delayed(commands, self._delay_shares(period))

    def differences(self, other: Vehicle) -> list[str]:
        """The keys in which the two differ as machines; the name is only a label."""
        if self.kind != other.kind:
            return ["kind"]
        keys = [key for key in type(self).model_fields if key not in ("name", "format_version")]
        return [key for key in keys if getattr(self, key) != getattr(other, key)]
