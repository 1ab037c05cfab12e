"""A multirotor in PyBullet, which integrates the motion itself from the force of each rotor."""

import math
import tempfile
from pathlib import Path

import pybullet

from symtrack_ros.geometry import ZERO, Quaternion, Scalars, Vec3
from symtrack_ros.simulation.urdf import principal_inertia, urdf_of
from symtrack_ros.vehicles.actions import Action
from symtrack_ros.vehicles.description import GRAVITY, Vehicle
from symtrack_ros.vehicles.multirotor import air_force, wrench_of
from symtrack_ros.vehicles.plant import Actuators, Plant, actuate
from symtrack_ros.vehicles.state import State

LONGEST_STEP = 0.002  # s; Bullet's integrator is first order


class BulletVehicle:
    """It starts in the air, with its rotors at hover. `floor` is a height in the world, in m."""

    def __init__(
        self,
        vehicle: Vehicle,
        action: Action,
        start: State,
        floor: float = 0.0,
        wind: Vec3 = ZERO,
        window: bool = False,
        longest_step: float = LONGEST_STEP,
    ) -> None:
        self._vehicle, self._action, self._wind = vehicle, action, wind
        self._substeps = math.ceil(vehicle.period / longest_step - 1e-9)
        self._plant = Plant.nominal(vehicle, vehicle.period / self._substeps)
        model = self._plant.model
        hover = action.demand(model, wrench_of(model, vehicle.hover_thrusts().tolist()), start.rate)
        self.command = action.command(model, hover)
        self._actuators = Actuators.steady(self._plant, action, self.command, start.rate)

        # Bullet's origin is on the floor below the start, however far away the world's is.
        self._origin = Vec3(start.position.x, start.position.y, floor)
        self._client = client = pybullet.connect(pybullet.GUI if window else pybullet.DIRECT)
        pybullet.setGravity(0, 0, -GRAVITY, client)
        pybullet.setTimeStep(model.period, client)
        plane = pybullet.createCollisionShape(pybullet.GEOM_PLANE, physicsClientId=client)
        pybullet.createMultiBody(0, plane, physicsClientId=client)
        with tempfile.TemporaryDirectory() as folder:
            urdf = Path(folder, "vehicle.urdf")
            urdf.write_text(urdf_of(vehicle))
            self._body = body = pybullet.loadURDF(str(urdf), physicsClientId=client)
        # The URDF reader would zero an inertia that breaks the triangle inequality, as those
        # measured on flat frames often do, the Crazyflie's included.
        pybullet.changeDynamics(
            body,
            -1,
            localInertiaDiagonal=principal_inertia(vehicle)[0],
            linearDamping=0,
            angularDamping=0,
            physicsClientId=client,
        )
        # Bullet's base frame is that of the principal axes of inertia.
        self._principal = Quaternion(*pybullet.getDynamicsInfo(body, -1, client)[4]).normalized()
        position, spin = start.position - self._origin, start.attitude.matrix() @ start.rate
        attitude = start.attitude * self._principal
        pybullet.resetBasePositionAndOrientation(body, position, attitude, client)
        pybullet.resetBaseVelocity(body, start.velocity, spin, client)
        if window:
            pybullet.configureDebugVisualizer(pybullet.COV_ENABLE_GUI, 0, physicsClientId=client)
            pybullet.resetDebugVisualizerCamera(2.0, 30, -25, position, client)

    def state(self) -> State:
        position, principal = pybullet.getBasePositionAndOrientation(self._body, self._client)
        velocity, spin = pybullet.getBaseVelocity(self._body, self._client)
        attitude = (Quaternion(*principal) * self._principal.inverse()).normalized()
        rate = attitude.matrix().project(Vec3(*spin))
        return State(Vec3(*position) + self._origin, attitude, Vec3(*velocity), rate)

    def step(self, command: Scalars) -> None:
        """Advance one control period. The command acts after the vehicle's delay."""
        self.command = command
        for _ in range(self._substeps):
            state = self.state()
            self._actuators, thrusts = actuate(
                self._plant, self._action, self._actuators, command, state.rate
            )
            self._push(state, thrusts)
            pybullet.stepSimulation(self._client)

    def _push(self, state: State, thrusts: Scalars) -> None:
        model, axes, centre = (
            self._plant.model,
            state.attitude.matrix(),
            state.position - self._origin,
        )
        forces = [(axes @ air_force(model, axes.project(state.velocity - self._wind)), centre)]
        torque = axes @ state.rate.scale(model.angular_drag) * -1.0
        for rotor, thrust in zip(self._vehicle.rotors, thrusts, strict=True):
            forces.append((axes.z * thrust, centre + axes @ Vec3(*rotor.position)))
            reaction = thrust * self._vehicle.torque_per_thrust
            torque += axes.z * (reaction if rotor.spin == "cw" else -reaction)
        frame = pybullet.WORLD_FRAME
        for force, point in forces:
            pybullet.applyExternalForce(self._body, -1, force, point, frame, self._client)
        pybullet.applyExternalTorque(self._body, -1, torque, frame, self._client)

    def close(self) -> None:
        if pybullet.isConnected(self._client):
            pybullet.disconnect(self._client)
