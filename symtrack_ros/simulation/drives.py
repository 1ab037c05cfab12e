"""What pushes the body in PyBullet: the forces that a command gives during one small step."""

from typing import NamedTuple, Protocol

from symtrack_ros.geometry import UP, ZERO, Scalars, Vec3
from symtrack_ros.vehicles import Multirotor, Vehicle
from symtrack_ros.vehicles.actions import ACTIONS
from symtrack_ros.vehicles.plant import Actuators, Plant, actuate
from symtrack_ros.vehicles.rotors import air_force, wrench_of
from symtrack_ros.vehicles.state import State


class Push(NamedTuple):
    """In the body frame."""

    forces: list[tuple[Vec3, Vec3]]  # N, and where it acts
    torque: Vec3  # N m


class Drive(Protocol):
    rest_command: Scalars  # what it is taken to have been sent before the start

    def push(self, state: State, command: Scalars) -> Push:
        """Advance the actuators by one step. The state's velocity is through the air."""


class WrenchDrive:
    def __init__(self, vehicle: Vehicle, period: float) -> None:
        self._vehicle, self._period, self.rest_command = vehicle, period, vehicle.rest_action()
        self._pending = vehicle.settled(self.rest_command, period)

    def push(self, state: State, command: Scalars) -> Push:
        vehicle = self._vehicle
        command = vehicle.in_range(command)
        self._pending, action = vehicle.actuate(self._pending, command, self._period)
        force, torque = vehicle.wrench(state, action)
        return Push([(force, ZERO)], torque)


class RotorDrive:
    """Each rotor pushes where it is, so that the allocation matrix is put to the test."""

    def __init__(self, vehicle: Multirotor, action: str, period: float, rate: Vec3) -> None:
        self._vehicle, self._action = vehicle, ACTIONS[action]
        self._plant = Plant.nominal(vehicle, period)
        model = self._plant.model
        hover = self._action.demand(model, wrench_of(model, vehicle.rest_action()), rate)
        self.rest_command = self._action.command(model, hover)
        self._actuators = Actuators.steady(self._plant, self._action, self.rest_command, rate)

    def push(self, state: State, command: Scalars) -> Push:
        model = self._plant.model
        self._actuators, thrusts = actuate(
            self._plant, self._action, self._actuators, command, state.rate
        )
        forces = [(air_force(model, state.body_velocity()), ZERO)]
        torque = state.rate.scale(model.angular_drag) * -1.0
        for rotor, thrust in zip(self._vehicle.rotors, thrusts, strict=True):
            forces.append((UP * thrust, Vec3(*rotor.position)))
            reaction = thrust * self._vehicle.torque_per_thrust
            torque += UP * (reaction if rotor.spin == "cw" else -reaction)
        return Push(forces, torque)


def drive_of(vehicle: Vehicle, action: str, period: float, start: State) -> Drive:
    if isinstance(vehicle, Multirotor):
        return RotorDrive(vehicle, action, period, start.rate)
    return WrenchDrive(vehicle, period)
