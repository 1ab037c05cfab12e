"""What can be fitted for each kind of vehicle, and how it enters the simulator and the file."""

from __future__ import annotations

import abc
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from symtrack_ros.geometry import Mat3, Scalar, Scalars, Vec3
from symtrack_ros.geometry.scalar import clip, sqrt
from symtrack_ros.vehicles import Multirotor, Vehicle, plant
from symtrack_ros.vehicles.actions import ACTIONS
from symtrack_ros.vehicles.base import Accelerations
from symtrack_ros.vehicles.plant import Actuators, Plant
from symtrack_ros.vehicles.rotors import Model, RotorLag, Surroundings
from symtrack_ros.vehicles.state import State

Values = Mapping[str, Scalar]
WIDEST_RATIO = 10.0  # between a scale and the file's
LONGEST_DELAY = 0.1  # s, as in a vehicle file
_DERIVATIVE_TIME = 0.015  # s, a rate loop's D over its P; stock gains give 0.01 to 0.03


class Unknown(NamedTuple):
    """The fit works in spreads from the prior, and in the logarithm of a `ratio`."""

    name: str
    unit: str
    prior: float
    spread: float  # how far a file is usually off
    low: float = -math.inf
    high: float = math.inf
    ratio: bool = False
    trim: bool = False  # no file holds it, but the rest would be biased without it

    @staticmethod
    def scale(name: str, unit: str, prior: float) -> Unknown:
        return Unknown(name, unit, prior, 0.4, prior / WIDEST_RATIO, prior * WIDEST_RATIO, True)

    def value(self, spreads: Scalar, arrays: Any = np) -> Scalar:
        change = self.spread * spreads
        return self.prior * arrays.exp(change) if self.ratio else self.prior + change

    def spreads(self, value: float) -> float:
        return (math.log(value / self.prior) if self.ratio else value - self.prior) / self.spread


def _axes(values: Values, name: str) -> Vec3:
    return Vec3(*(values[f"{name}_{axis}"] for axis in "xyz"))


def _stretched(matrix: Mat3, factors: Vec3) -> Mat3:
    """Its diagonal times the factors, with the products of inertia in proportion."""
    roots = Vec3(*map(sqrt, factors))
    return Mat3(*(column.scale(roots) * root for column, root in zip(matrix, roots, strict=True)))


def imbalance_pattern(allocation: Any) -> Any:
    """(rotors, 3): each one's part in roll, pitch and yaw, which is how their strengths show."""
    parts = np.linalg.pinv(allocation)[:, 1:]
    return parts / np.abs(parts).max(axis=0)


class Dynamics(abc.ABC):
    """A vehicle's motion as a function of its unknowns, in steps of `period` seconds.

    Flight shows only thrust over mass. The thrust gain goes into the file's mass, and the file is
    then in newtons as commanded; or, if the vehicle was `weighed`, into its most thrust.
    """

    period: float
    minor: tuple[str, ...] = ()  # prefixes of the names that are given up first
    needs_fast_commands: tuple[str, ...] = ("delay",)  # prefixes of names

    def __init__(self, vehicle: Vehicle, weighed: bool = False) -> None:
        self.vehicle, self._weighed = vehicle, weighed
        self._moments = dict(zip("xyz", np.diag(vehicle.inertia).tolist(), strict=True))

    @abc.abstractmethod
    def unknowns(self) -> list[Unknown]: ...

    @abc.abstractmethod
    def step(
        self, values: Values, state: State, actuators: Any, command: Scalars, gust: Accelerations
    ) -> tuple[State, Any]:
        """The `command` has passed the delay already."""

    def settled(self, values: Values, command: Scalars, rate: Vec3) -> Any:
        return ()

    def warm(self, values: Values, actuators: Any, command: Scalars, rate: Vec3) -> Any:
        """The actuators' step alone, at a measured body rate."""
        return actuators

    def keys(self, values: Values) -> dict[str, Any]:
        """Of the vehicle file."""
        scale = self._scale(values)
        keys = {"mass": self.vehicle.mass / scale, "delay": values["delay"]}
        inertia = np.array(self._inertia(values)) / scale
        return keys | ({"inertia": inertia.tolist()} if self.vehicle.turns else {})

    def _scale(self, values: Values) -> Scalar:
        """From the fitted file's kilograms to the given one's, in which the simulator works."""
        return 1.0 if self._weighed else values["thrust_gain"]

    def _shared_unknowns(self) -> list[Unknown]:
        vehicle = self.vehicle
        return [
            Unknown.scale("thrust_gain", "", 1.0),
            *(
                Unknown.scale(f"inertia_{axis}", "kg m²", moment)
                for axis, moment in self._moments.items()
                if vehicle.turns
            ),
            Unknown("delay", "s", vehicle.delay, 0.02, 0.0, LONGEST_DELAY),
        ]

    def _factors(self, values: Values) -> Vec3:
        return Vec3(
            *(
                values.get(f"inertia_{axis}", moment) / moment * self._scale(values)
                for axis, moment in self._moments.items()
            )
        )

    def _inertia(self, values: Values) -> Mat3:
        return _stretched(Mat3.of(self.vehicle.inertia), self._factors(values))

    def _inverse_inertia(self, values: Values) -> Mat3:
        inverse = Mat3.of(np.linalg.inv(self.vehicle.inertia))
        return _stretched(inverse, Vec3(*(1.0 / factor for factor in self._factors(values))))


class RigidBody(Dynamics):
    """Any vehicle, by its own `move`."""

    period = 0.04

    def __init__(self, vehicle: Vehicle) -> None:
        super().__init__(vehicle.model_copy(update={"control_rate": 1 / self.period}))

    def unknowns(self) -> list[Unknown]:
        return self._shared_unknowns()

    def step(
        self, values: Values, state: State, actuators: Any, command: Scalars, gust: Accelerations
    ) -> tuple[State, Any]:
        action = [values["thrust_gain"] * each for each in command]
        torque = self.vehicle.wrench(state, action)[1]
        net = torque - state.rate.cross(self._inertia(values) @ state.rate)
        extra = self._inverse_inertia(values) @ net - self.vehicle.accelerations(state, action)[1]
        return self.vehicle.move(state, action, (gust[0], gust[1] + extra)), actuators


class Rotorcraft(Dynamics):
    """`signals` are motor outputs that were logged on board, after most of the loop's delay."""

    period = 0.01
    minor = ("quadratic_drag", "angular_drag", "translational_lift", "thrust_curve")
    needs_fast_commands = (
        "delay",
        "motor",
        "inertia",
        "angular",
        "rate_gain",
        "thrust_curve",
        "torque",
    )
    _DRAGS = (("drag", "N s/m"), ("quadratic_drag", "N s²/m²"), ("angular_drag", "N m s"))

    def __init__(self, vehicle: Multirotor, action: str, signals: bool, weighed: bool) -> None:
        super().__init__(vehicle, weighed)
        self._model, self._action = Model.of(vehicle, self.period), ACTIONS[action]
        self._by_rates, self._signals = action == "rates", signals
        self._rotors, self._lag = len(vehicle.rotors), vehicle.motor_time_constant
        self._reaction = vehicle.torque_per_thrust

    def unknowns(self) -> list[Unknown]:
        model, moments = self._model, self._moments.values()
        spreads = [[0.3 * model.mass] * 3, [0.05 * model.mass] * 3, [1.5 * x for x in moments]]
        unknowns = [
            *self._shared_unknowns(),
            Unknown("motor_time_constant", "s", self._lag, max(0.03, 0.5 * self._lag), 0.0, 0.5),
            Unknown("thrust_curve", "", 0.0, 0.5, -1.0, 1.0),
            *(
                Unknown(f"{name}_{axis}", unit, prior, spread, 0.0)
                for (name, unit), each in zip(self._DRAGS, spreads, strict=True)
                for axis, prior, spread in zip("xyz", getattr(model, name), each, strict=True)
            ),
            Unknown("translational_lift", "N s²/m²", model.translational_lift, spreads[1][0], 0.0),
            *(Unknown(f"wind_{axis}", "m/s", 0.0, 1.0, trim=True) for axis in "xy"),
            *(Unknown(f"lean_{axis}", "m/s²", 0.0, 0.3, trim=True) for axis in "xy"),
            *(Unknown(f"imbalance_{axis}", "", 0.0, 0.1, trim=True) for axis in "xyz"),
            Unknown("flapping", "rad/s² per m/s", 0.0, 10.0, trim=True),
        ]
        if self._signals:  # a log from on board has a filtered gyro, and its own clock
            unknowns += [
                Unknown(name, "s", 0.0, 0.02, -0.05, 0.08, trim=True)
                for name in ("rate_lag", "output_lag")
            ]
        if not self._by_rates:
            unknowns += [Unknown.scale("torque_per_thrust", "m", self._reaction)]
        else:
            gains = zip("xyz", model.rate_gain, strict=True)
            unknowns += [Unknown.scale(f"rate_gain_{axis}", "1/s", gain) for axis, gain in gains]
            unknowns += [Unknown("integral_gain", "1/s", 0.0, 2.0, 0.0, 20.0, trim=True)]
            usual = min(_DERIVATIVE_TIME * model.rate_gain.x, 0.6)
            unknowns += [Unknown("damping", "", usual, 0.6 * usual, 0.0, 0.9, trim=True)]
        return unknowns

    def _plant(self, values: Values) -> Plant:
        model, gain, scale = self._model, values["thrust_gain"], self._scale(values)
        reaction = values.get("torque_per_thrust", self._reaction) / self._reaction
        fitted = model._replace(
            inertia=self._inertia(values),
            inverse_inertia=self._inverse_inertia(values),
            lag=RotorLag.of(values["motor_time_constant"] + 1e-4, self.period),
            allocation=[*model.allocation[:3], [reaction * x for x in model.allocation[3]]],
            **{name: _axes(values, name) * scale for name, _ in self._DRAGS},
            translational_lift=values["translational_lift"] * scale,
        )
        if self._by_rates:  # whose torque the model sizes by the inertia, before the gain acts
            fitted = fitted._replace(rate_gain=_axes(values, "rate_gain") * (1.0 / gain))
        else:  # `_bent` has applied the limit, which its curve moves
            fitted = fitted._replace(max_thrust=4.0 * model.max_thrust)
        parts, imbalance = imbalance_pattern(model.allocation), _axes(values, "imbalance")
        strengths = [gain * (1.0 + imbalance.dot(Vec3(*part))) for part in parts.tolist()]
        rate_loop = (values.get(name, 0.0) for name in ("integral_gain", "damping"))
        return Plant(fitted, strengths, [1.0], *rate_loop)

    def _bent(self, values: Values, command: Scalars) -> Scalars:
        """By the thrust curve, which leaves the thrust of a hover as it is."""
        count, share = (self._rotors, 1) if self._by_rates else (1, self._rotors)
        most, curve = count * self._model.max_thrust, values["thrust_curve"]
        hover = clip(self.vehicle.weight / share / values["thrust_gain"] / most, 0.0, 1.0)
        scale = 1.0 / (1.0 - curve + curve * hover)
        thrusts = [clip(each, 0.0, most) for each in command[:share]]
        return [*(x * (1.0 - curve + curve * x / most) * scale for x in thrusts), *command[share:]]

    def settled(self, values: Values, command: Scalars, rate: Vec3) -> Any:
        return Actuators.steady(
            self._plant(values), self._action, self._bent(values, command), rate
        )

    def warm(self, values: Values, actuators: Any, command: Scalars, rate: Vec3) -> Any:
        command = self._bent(values, command)
        return plant.actuate(self._plant(values), self._action, actuators, command, rate)[0]

    def step(
        self, values: Values, state: State, actuators: Any, command: Scalars, gust: Accelerations
    ) -> tuple[State, Any]:
        wind, axes = Vec3(values["wind_x"], values["wind_y"], 0.0), state.attitude.matrix()
        # Markers that sit askew on the frame look like a steady force across the thrust.
        lean = axes @ Vec3(values["lean_x"], values["lean_y"], 0.0)
        # Real rotors tip the body away from the airflow, by more than most manoeuvres ask of them.
        forward, left, _ = axes.project(state.velocity - wind) * values["flapping"]
        around = Surroundings(wind, gust[0] + lean, gust[1] + Vec3(left, -forward, 0.0))
        command = self._bent(values, command)
        return plant.step(self._plant(values), self._action, state, actuators, command, around)

    def keys(self, values: Values) -> dict[str, Any]:
        fitted = {
            "max_thrust": self._model.max_thrust * values["thrust_gain"] / self._scale(values)
        }
        for key in Multirotor.model_fields.keys() - {"inertia"}:
            if key in values or f"{key}_x" in values:
                fitted[key] = values[key] if key in values else list(_axes(values, key))
        return super().keys(values) | fitted
