"""The graph that flies a real vehicle, behind the supervisor."""

import os
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from symtrack_ros.assets import user_path
from symtrack_ros.control.policy import Policy
from symtrack_ros.errors import SymtrackError, require_modules
from symtrack_ros.files import Triple, make_writable_folder, new_flight_folder
from symtrack_ros.nodes.graphs.graph import LANDING_TIME, Graph, Namespaced, NodeSpec, parameters
from symtrack_ros.nodes.parameters import (
    Connection,
    ControllerParameters,
    PlannerParameters,
    RecorderParameters,
    SupervisorParameters,
)
from symtrack_ros.planning.mission import load_mission
from symtrack_ros.planning.plan import Plan
from symtrack_ros.planning.planner import plan_mission
from symtrack_ros.safety.settings import Safeguards

ROOM = 1.0  # m round a mission that has no geofence of its own
LEEWAY = 0.25  # m beyond a mission's geofence, which its path may touch


class HardwareOptions(Connection, Safeguards, Namespaced):
    mission: str = Field("hold", description="a shipped name or a file")
    approach: float = Field(3.0, ge=0, description="m that it may fly to reach the mission's start")
    takeoff_height: float = Field(0.0, ge=0, le=50, description="m; 0 is the mission's, or else 1")
    fence_min: Triple = Field(
        (0.0, 0.0, 0.0), description="m; by default round the mission and the origin"
    )
    fence_max: Triple = Field((0.0, 0.0, 0.0), description="m, the other corner")
    check_fence: ClassVar[bool] = False  # here its corners may be equal
    record: bool = Field(True, description="record a bag")
    bag: str = Field("", description="the folder to create; by default flights/DATE_TIME/bag")


def _default_fence(plan: Plan, height: float, approach: float) -> np.ndarray:
    """(2, 3). It takes in the ground below the start, and the origin if that is within reach."""
    if plan.rules.mission.geofence:
        return plan.rules.bounds + np.array([[-LEEWAY], [LEEWAY]])
    start = plan.curve.pieces[0, 0, :3]
    points = [*plan.curve.extent(), start - [0.0, 0.0, height]]
    if np.linalg.norm(start) <= approach + height:
        points += [[0.0, 0.0, 0.0], [0.0, 0.0, height]]
    return np.array([np.min(points, axis=0) - ROOM, np.max(points, axis=0) + ROOM])


def supervised_nodes(options: HardwareOptions, plan: Plan) -> list[NodeSpec]:
    """The supervisor, the planner and the controller."""
    takeoff = load_mission(options.mission).each_step()[0].takeoff
    height = options.takeoff_height or (takeoff.height if takeoff else 1.0)
    given: dict[str, Any] = {"takeoff_height": height}
    if options.fence_min == options.fence_max:
        low, high = _default_fence(plan, height, options.approach).round(3).tolist()
        given |= {"fence_min": low, "fence_max": high}
    return [
        NodeSpec("supervisor", parameters(SupervisorParameters, options, **given)),
        NodeSpec("planner", parameters(PlannerParameters, options, supervised=True)),
        NodeSpec(
            "controller",
            parameters(ControllerParameters, options, autostart=True, repair_twist=False),
        ),
    ]


def airborne_plan(mission: str, policy: Policy) -> Plan:
    plan = plan_mission(load_mission(mission).airborne(), policy.info.vehicle)
    plan.require_rest()
    return plan


def hardware(options: HardwareOptions) -> Graph:
    """It stays in the user's own domain, and nothing in it arms."""
    policy = options.load_policy()
    nodes = supervised_nodes(options, airborne_plan(options.mission, policy))
    fence, namespace = nodes[0].parameters, options.root()
    notes = [f"The geofence is from {fence['fence_min']} to {fence['fence_max']}"]
    if options.record:
        require_modules("rosbags", extra="report")
        bag = user_path(options.bag) if options.bag else new_flight_folder(namespace) / "bag"
        if bag.exists():
            raise SymtrackError(f"{bag} exists already, and a bag is never overwritten")
        make_writable_folder(bag.parent)
        nodes.append(
            NodeSpec(
                "recorder",
                parameters(RecorderParameters, options, bag=str(bag), linger=LANDING_TIME),
            )
        )
        notes.append(f"Recording {bag}")
    notes.append(
        f"Nothing moves until {namespace.rstrip('/')}/supervisor/arm is called. Ctrl-C lands"
    )
    return Graph(nodes, namespace, dict(os.environ), ". ".join(notes), patient=True)
