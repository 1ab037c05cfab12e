"""The kinds of command that a multirotor accepts. Each is a value.

A *demand* is four numbers whatever the airframe: total thrust, then one for each body axis.
A *command* is what goes on the wire, and is always in range.
"""

from typing import Literal, Protocol

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import ZERO, Floats, Scalars, Vec3
from symtrack_ros.geometry.scalar import clip, select
from symtrack_ros.vehicles.base import Vehicle
from symtrack_ros.vehicles.multirotor import Multirotor
from symtrack_ros.vehicles.rotors import Model, Wrench, thrusts_for, wrench_of

ActionName = Literal["rotors", "rates"]
MAX_RATE = 8.0  # rad/s, the longest rate vector ever commanded


def within_max_rate(rate: Vec3, most: float = MAX_RATE) -> Vec3:
    excess = rate.norm() / most
    return rate * (1.0 / select(excess > 1.0, excess, 1.0))


class Action(Protocol):
    def channels(self, vehicle: Multirotor) -> list[str]:
        """The name of each entry of a command."""

    def units(self, vehicle: Multirotor) -> list[float]:
        """A large demand in each entry. Control laws work in these units, so on any scale."""

    def demand(self, model: Model, wrench: Wrench, rate: Vec3) -> Scalars:
        """The demand that gives this wrench while the body turns at `rate`."""

    def command(self, model: Model, demand: Scalars) -> Scalars:
        """The command for a demand, cut to the vehicle's limits."""

    def demand_of(self, model: Model, command: Scalars) -> Scalars:
        """What a command demands."""

    def thrusts(self, model: Model, command: Scalars, rate: Vec3) -> Scalars:
        """What the rotors are asked for (N) while the body turns at `rate`."""

    def rate_error(self, command: Scalars, rate: Vec3) -> Vec3:
        """What the autopilot's rate loop integrates."""


class Rotors:
    """One thrust per rotor, in N. The demand is the wrench."""

    def channels(self, vehicle: Multirotor) -> list[str]:
        return vehicle.channels()

    def units(self, vehicle: Multirotor) -> list[float]:
        """Each moves the rotors by about their hover thrust."""
        reach = np.sqrt(np.mean(np.linalg.pinv(vehicle.allocation()) ** 2, axis=0))
        reach[1:3] = reach[1:3].mean()  # one unit for roll and pitch, so that symmetries keep it
        return [vehicle.weight / len(vehicle.rotors) / float(entry) for entry in reach]

    def demand(self, model: Model, wrench: Wrench, rate: Vec3) -> Scalars:
        return wrench.thrust, *wrench.torque

    def command(self, model: Model, demand: Scalars) -> Scalars:
        thrusts = thrusts_for(model, Wrench(demand[0], Vec3(*demand[1:])))
        return [clip(thrust, 0.0, model.max_thrust) for thrust in thrusts]

    def demand_of(self, model: Model, command: Scalars) -> Scalars:
        return self.demand(model, wrench_of(model, command), ZERO)

    def thrusts(self, model: Model, command: Scalars, rate: Vec3) -> Scalars:
        return command

    def rate_error(self, command: Scalars, rate: Vec3) -> Vec3:
        return ZERO


class Rates:
    """Total thrust in N, then body rates in rad/s, for an autopilot's own rate loop."""

    def channels(self, vehicle: Multirotor) -> list[str]:
        return ["thrust", "roll_rate", "pitch_rate", "yaw_rate"]

    def units(self, vehicle: Multirotor) -> list[float]:
        return [vehicle.weight, MAX_RATE, MAX_RATE, MAX_RATE]

    def demand(self, model: Model, wrench: Wrench, rate: Vec3) -> Scalars:
        lag = Vec3(*(1.0 / gain for gain in model.rate_gain))
        return wrench.thrust, *(rate + (model.inverse_inertia @ wrench.torque).scale(lag))

    def command(self, model: Model, demand: Scalars) -> Scalars:
        rate = within_max_rate(Vec3(*demand[1:]))
        return [clip(demand[0], 0.0, model.max_thrust * len(model.mixer)), *rate]

    def demand_of(self, model: Model, command: Scalars) -> Scalars:
        return command

    def thrusts(self, model: Model, command: Scalars, rate: Vec3) -> Scalars:
        torque = model.inertia @ self.rate_error(command, rate).scale(model.rate_gain)
        return thrusts_for(model, Wrench(command[0], torque))

    def rate_error(self, command: Scalars, rate: Vec3) -> Vec3:
        return Vec3(*command[1:]) - rate


ACTIONS: dict[str, Action] = {"rotors": Rotors(), "rates": Rates()}


def command_channels(vehicle: Vehicle, action: str) -> list[str]:
    """Any vehicle accepts its own inputs, and a multirotor each of `ACTIONS`."""
    if isinstance(vehicle, Multirotor) and action in ACTIONS:
        return ACTIONS[action].channels(vehicle)
    if action != vehicle.action:
        raise SymtrackError(f"a {vehicle.kind} does not take '{action:.60}' commands")
    return vehicle.channels()


def command_range(vehicle: Vehicle, action: str) -> Floats:
    """(2, channels): the least and the most."""
    own = vehicle.action_range()
    if action != "rates":
        return own
    return np.array([[0.0, *[-MAX_RATE] * 3], [own[1].sum(), *[MAX_RATE] * 3]])
