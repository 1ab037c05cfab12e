"""Each node's parameters, with their defaults and descriptions. This module needs no ROS."""

import re
from typing import Literal

from pydantic import Field

from symtrack_ros.autopilots.link import Twist
from symtrack_ros.autopilots.registry import AUTOPILOTS, Autopilot, link_class
from symtrack_ros.autopilots.wiring import LinkSettings
from symtrack_ros.control.metadata import LawName
from symtrack_ros.control.policy import Policy, load_policy
from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import Schema, Triple
from symtrack_ros.geometry import UP, ZERO, Quaternion, Vec3
from symtrack_ros.learning.settings import Settings
from symtrack_ros.safety.settings import Safeguards
from symtrack_ros.vehicles.base import Vehicle
from symtrack_ros.vehicles.description import load_vehicle
from symtrack_ros.vehicles.state import State, is_usable

_ROS_NAME = r"/?[A-Za-z_][A-Za-z0-9_]*(/[A-Za-z_][A-Za-z0-9_]*)*"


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


class Connection(Control, LinkSettings):
    """Nothing here has a default that a wrong guess could make unsafe."""

    autopilot: Literal["", Autopilot] = Field("", description=f"one of {', '.join(AUTOPILOTS)}")
    odometry: str = Field(
        "", description="a nav_msgs/Odometry topic, in place of the autopilot's estimate"
    )
    twist: Literal["", Twist] = Field(
        "",
        description="that topic's velocity's frame: body or world; or none, to use only its pose",
    )
    rates: bool = Field(True, description="whether its angular velocity is the body's, in rad/s")
    pose: str = Field(
        "", description="or a geometry_msgs/PoseStamped topic, such as motion capture's"
    )

    def source(self) -> str:
        """The odometry's topic, or "" for the autopilot's own estimate."""
        return self.odometry or self.pose or link_class(self.autopilot).default_source(self)

    def load_policy(self) -> Policy:
        if not (self.autopilot and self.link and self.policy):
            raise SymtrackError("give autopilot, link and policy")
        self.require_suited(policy := super().load_policy())
        return policy

    def require_suited(self, policy: Policy) -> None:
        """The settings must agree with one another, and the link carry this policy's commands."""
        link = link_class(self.autopilot)
        topics = filter(None, [self.source(), self.link if link.on_ros else ""])
        for wrong, problem in (
            (
                not all(re.fullmatch(_ROS_NAME, x) for x in topics),
                "odometry, pose, and a Crazyflie's or a free flyer's link must be ROS names",
            ),
            (self.odometry and self.pose, "give either odometry or pose"),
            (self.odometry and not self.twist, "declare the odometry's twist: body, world or none"),
            (self.twist and not self.odometry, "twist is for an odometry topic"),
            (
                not (link.supplies_odometry or self.source()),
                f"the {link.name} link needs odometry or pose",
            ),
        ):
            if wrong:
                raise SymtrackError(problem)
        if problem := link.settings_problem(self):
            raise SymtrackError(problem)
        link.require_carried(policy.info)
        policy.info.vehicle.require_flyable()


class WorldParameters(Schema):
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
    approach: float = Field(
        0.0,
        ge=0,
        description="m; from within this distance, it flies straight to the mission's start",
    )
    supervised: bool = Field(
        False, description="leave the first take-off and the last landing to the supervisor"
    )
    horizon: float = Field(1.0, ge=0.3, le=10, description="s of reference to publish ahead")


class ControllerParameters(Control):
    autostart: bool = Field(False, description="configure and activate without being asked")
    lockstep: bool = Field(
        False,
        description="simulation only: wait for a late reference, and answer repeated odometry",
    )
    repair_twist: bool = Field(
        True, description="check the twist against the poses; a supervisor has done so already"
    )
    yaw_gain: float = Field(
        0.0,
        ge=0,
        le=20,
        description="1/s; for rate commands, a gentle yaw law in place of the policy's",
    )
    odometry_timeout: float = Field(0.1, gt=0, description="s of silence that is an error")


class SupervisorParameters(Connection, Safeguards):
    pass


class Placement(WorldParameters):
    start: Triple = Field((0.0, 0.0, 1.0), description="m; the vehicle starts here, at rest")
    start_yaw: float = Field(0.0, description="rad")
    start_attitude: tuple[float, float, float, float] = Field(
        (0.0, 0.0, 0.0, 1.0), description="a quaternion, xyzw, that turns the body after start_yaw"
    )

    def start_state(self) -> State:
        attitude = Quaternion.exp(UP * self.start_yaw) * Quaternion(*self.start_attitude)
        start = State(Vec3(*self.start), attitude, ZERO, ZERO)
        if not is_usable(start.columns()):
            raise SymtrackError("start_attitude must be a unit quaternion")
        return start._replace(attitude=attitude.normalized())


class StandInParameters(Connection, Placement):
    operate: bool = Field(True, description="ask the supervisor to arm, fly the mission and land")
    summary: str = Field("", description="a JSON file for how the flight ended")


class SimulatorParameters(ForVehicle, Placement):
    action: str = Field("", description="rates, or by default the vehicle's own inputs")
    floor: float = Field(0.0, description="m, the height of the ground, if there is gravity")
    duration: float = Field(0.0, ge=0, description="s to simulate before exiting; 0 is no end")
    wait_for: str = Field("", description="nodes, comma-separated, that must listen at the start")
    patience: float = Field(60.0, gt=0, description="s of wall time to wait for a command")


class RecorderParameters(Schema):
    bag: str = Field("", description="the folder to create; by default flights/DATE_TIME/bag")
    linger: float = Field(
        3.0, ge=0, description="s that it goes on, once told to end, while odometry comes"
    )
    complete: bool = Field(
        False,
        description="simulation only: take odometry reliably, and only once commands and "
        "references are arriving, so that a simulator that waits for this node loses nothing",
    )
