"""Each node's parameters, with their defaults and descriptions. This module needs no ROS."""

from pydantic import Field

from symtrack_ros.control.metadata import LawName
from symtrack_ros.control.policy import Policy, load_policy
from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import Schema
from symtrack_ros.learning.settings import Settings
from symtrack_ros.vehicles.base import Vehicle
from symtrack_ros.vehicles.description import load_vehicle

Triple = tuple[float, float, float]


class ForVehicle(Schema):
    policy: str = Field("", description="a shipped policy's name, or a policy file")
    vehicle: str = Field("", description="a shipped name or a file; by default the policy's own")

    def load_vehicle(self) -> Vehicle:
        if not (self.vehicle or self.policy):
            raise SymtrackError("set the parameter 'vehicle' or 'policy'")
        return load_vehicle(self.vehicle) if self.vehicle else load_policy(self.policy).info.vehicle


class Control(ForVehicle):
    law: LawName = Field(
        "network", description="network, or the policy file's geometric controller"
    )
    device: str = Field("cpu", description="where onnxruntime runs the network: cpu or cuda")

    def load_policy(self) -> Policy:
        policy = load_policy(self.policy, self.device)
        if self.vehicle:
            policy.require_vehicle(load_vehicle(self.vehicle))
        return policy


class World(Schema):
    real_time: bool = Field(False, description="follow the wall clock, and not run in lockstep")
    window: bool = Field(False, description="show PyBullet's window")
    wind: Triple = Field((0.0, 0.0, 0.0), description="m/s, world frame")
    noise: float = Field(1.0, ge=0, le=100, description="odometry noise over motion capture's")
    seed: int = Field(0, ge=0, lt=2**32, description="of the noise")


class TrainerParameters(Settings):
    vehicle: str = Field("crazyflie", description="a shipped vehicle's name, or a vehicle file")
    out: str = Field("policy.onnx", description="the policy file to write")
    force: bool = Field(False, description="replace that file, or another run's checkpoint")


class PlannerParameters(ForVehicle):
    mission: str = Field("", description="a shipped name or a file; by default it holds still")
    autostart: bool = Field(False, description="start on the first odometry, without ~/start")
    start_tolerance: float = Field(
        0.3, gt=0, description="m; refuse to start farther than this from the mission's start"
    )
    start_angle_tolerance: float = Field(
        0.3, gt=0, description="rad; likewise for the attitude, of a weightless vehicle"
    )
    horizon: float = Field(1.0, ge=0.3, le=10, description="s of reference to publish ahead")


class ControllerParameters(Control):
    autostart: bool = Field(False, description="configure and activate without being asked")
    lockstep: bool = Field(
        False,
        description="simulation only: wait for a late reference, and answer repeated odometry",
    )
    odometry_timeout: float = Field(0.1, gt=0, description="s of silence that is an error")


class SimulatorParameters(ForVehicle, World):
    action: str = Field("", description="rates, or by default the vehicle's own inputs")
    start: Triple = Field((0.0, 0.0, 1.0), description="m; the vehicle starts here in a hover")
    start_yaw: float = Field(0.0, description="rad")
    start_attitude: tuple[float, float, float, float] = Field(
        (0.0, 0.0, 0.0, 1.0), description="a quaternion, xyzw, that turns the body after start_yaw"
    )
    floor: float = Field(0.0, description="m, the height of the ground, if there is gravity")
    duration: float = Field(0.0, ge=0, description="s to simulate before exiting; 0 is no end")
    wait_for: str = Field("", description="nodes, comma-separated, that must listen at the start")
    patience: float = Field(60.0, gt=0, description="s of wall time to wait for a command")


class RecorderParameters(Schema):
    bag: str = Field("", description="the folder to create; by default flights/DATE_TIME/bag")
    complete: bool = Field(
        False,
        description="simulation only: take odometry reliably, and only once commands and "
        "references are arriving, so that a simulator that waits for this node loses nothing",
    )
