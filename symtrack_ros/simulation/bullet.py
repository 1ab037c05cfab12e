"""A vehicle in PyBullet, which integrates the motion itself from the forces on the body."""

import math
import tempfile
from pathlib import Path

import pybullet

from symtrack_ros.geometry import ZERO, Quaternion, Scalars, Vec3
from symtrack_ros.simulation.drives import drive_of
from symtrack_ros.simulation.urdf import principal_inertia, urdf_of
from symtrack_ros.vehicles import Vehicle
from symtrack_ros.vehicles.state import State

LONGEST_STEP = 0.002  # s; Bullet's integrator is first order


class BulletVehicle:
    """It starts in the air, in balance. Under gravity there is a `floor`, at that height in m."""

    def __init__(
        self,
        vehicle: Vehicle,
        action: str,
        start: State,
        floor: float = 0.0,
        wind: Vec3 = ZERO,
        window: bool = False,
        longest_step: float = LONGEST_STEP,
    ) -> None:
        self._substeps = math.ceil(vehicle.period / longest_step - 1e-9)
        start, period = vehicle.confine(start), vehicle.period / self._substeps
        self._drive, self.wind = drive_of(vehicle, action, period, start), wind
        self.command = self._drive.rest_command

        # Bullet's origin is on the floor below the start, however far away the world's is.
        self._origin = Vec3(start.position.x, start.position.y, floor)
        self._client = client = pybullet.connect(pybullet.GUI if window else pybullet.DIRECT)
        pybullet.setGravity(0, 0, -vehicle.gravity, client)
        pybullet.setTimeStep(period, client)
        if vehicle.gravity:
            plane = pybullet.createCollisionShape(pybullet.GEOM_PLANE, physicsClientId=client)
            self._floor = pybullet.createMultiBody(0, plane, physicsClientId=client)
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
        self._state = self._read()
        if window:
            pybullet.configureDebugVisualizer(pybullet.COV_ENABLE_GUI, 0, physicsClientId=client)
            pybullet.resetDebugVisualizerCamera(2.0, 30, -25, position, client)

    def state(self) -> State:
        return self._state

    def _read(self) -> State:
        position, principal = pybullet.getBasePositionAndOrientation(self._body, self._client)
        velocity, spin = pybullet.getBaseVelocity(self._body, self._client)
        attitude = (Quaternion(*principal) * self._principal.inverse()).normalized()
        rate = attitude.matrix().project(Vec3(*spin))
        return State(Vec3(*position) + self._origin, attitude, Vec3(*velocity), rate)

    def step(self, command: Scalars) -> State:
        """Advance one control period. The command acts after the vehicle's delay."""
        self.command = command
        for _ in range(self._substeps):
            self._push(self._state, command)
            pybullet.stepSimulation(self._client)
            self._state = self._read()
        return self._state

    def set_down(self, idle: Scalars) -> float:
        """Stand it where it is, with its actuators at rest, on a floor that moves to meet it.

        Return the height of its centre of mass above that floor.
        """
        position, attitude, _, _ = self._state
        self.move_floor(position, attitude)
        (nearest, *_) = pybullet.getClosestPoints(
            self._body, self._floor, 1.0, physicsClientId=self._client
        )
        clearance = -nearest[8]
        self.move_floor(position - attitude.matrix().z * clearance, attitude)
        for _ in range(200):
            self._drive.push(self._state, idle)
        return clearance

    def move_floor(self, point: Vec3, attitude: Quaternion) -> None:
        """Make the floor the plane through `point` whose normal is the attitude's z axis."""
        pybullet.resetBasePositionAndOrientation(
            self._floor, point - self._origin, attitude, self._client
        )

    def touches_ground(self) -> bool:
        points = pybullet.getContactPoints(self._body, physicsClientId=self._client)
        return any(point[9] > 0 for point in points)  # a normal force

    def _push(self, state: State, command: Scalars) -> None:
        axes, centre = state.attitude.matrix(), state.position - self._origin
        through_air = state._replace(velocity=state.velocity - self.wind)
        forces, torque = self._drive.push(through_air, command)
        frame, client = pybullet.WORLD_FRAME, self._client
        for force, arm in forces:
            point = centre + axes @ arm
            pybullet.applyExternalForce(self._body, -1, axes @ force, point, frame, client)
        pybullet.applyExternalTorque(self._body, -1, axes @ torque, frame, client)

    def close(self) -> None:
        if pybullet.isConnected(self._client):
            pybullet.disconnect(self._client)
