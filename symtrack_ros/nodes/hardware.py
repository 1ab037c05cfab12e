"""The graphs that have a supervisor: on hardware, and rehearsed against a stand-in autopilot."""

import json
import os
import socket
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from symtrack_ros.assets import user_path
from symtrack_ros.autopilots.crazyflie import FULL_THRUSTS
from symtrack_ros.control.policy import Policy
from symtrack_ros.errors import SymtrackError, require_modules
from symtrack_ros.files import make_writable_folder, new_flight_folder, validate_subset
from symtrack_ros.nodes import isolation
from symtrack_ros.nodes.graph import (
    LANDING_TIME,
    Graph,
    Namespaced,
    NodeSpec,
    SimulationOptions,
    flight_folder,
    parameters,
)
from symtrack_ros.nodes.parameters import (
    Connection,
    ControllerParameters,
    PlannerParameters,
    RecorderParameters,
    StandInParameters,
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
    fence_min: tuple[float, float, float] = Field(
        (0.0, 0.0, 0.0), description="m; by default round the mission and the origin"
    )
    fence_max: tuple[float, float, float] = Field(
        (0.0, 0.0, 0.0), description="m, the other corner"
    )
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


def _flight_nodes(options: HardwareOptions, plan: Plan) -> list[NodeSpec]:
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
        NodeSpec("controller", parameters(ControllerParameters, options, autostart=True)),
    ]


def _airborne_plan(mission: str, policy: Policy) -> Plan:
    plan = plan_mission(load_mission(mission).airborne(), policy.info.vehicle)
    plan.require_rest()
    return plan


def hardware(options: HardwareOptions) -> Graph:
    """It stays in the user's own domain, and nothing in it arms."""
    policy = options.load_policy()
    nodes = _flight_nodes(options, _airborne_plan(options.mission, policy))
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


def standin_wires(autopilot: str, policy: Policy) -> dict[str, Any]:
    """The `Connection` to a stand-in, which is never more than this machine's loopback."""
    if autopilot == "wrench":
        return {"link": "wrench", "odometry": "state", "twist": "world"}
    if autopilot == "crazyflie":
        most = float(policy.info.vehicle.action_range()[1, 0])
        builds = (each for each in FULL_THRUSTS if 0.8 * most <= each <= 1.25 * most)
        return {"link": "cf1", "crazyswarm": "cpp", "full_thrust": next(builds, most)}
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return {"link": f"udpout:127.0.0.1:{probe.getsockname()[1]}"}


def rehearsal(options: SimulationOptions) -> Graph:
    policy = options.load_policy()
    vehicle, mission = policy.info.vehicle, options.mission or policy.info.vehicle.example_mission
    plan, keys = _airborne_plan(mission, policy), dict(options) | {"mission": mission}
    start = plan.outline(1)[0].tolist()
    lowest = float(plan.curve.extent()[0, 2])
    ground = min(0.0, lowest - 0.5) if start[2] < 50 else lowest - 1.0
    if vehicle.gravity and plan.rules.bounds[0, 2] > ground:
        ground = plan.rules.bounds[0, 2]
    height = max(start[2] - ground, 0.2) if vehicle.gravity else 0.0
    keys |= standin_wires(options.autopilot, policy) | {
        "takeoff_height": min(height, 50.0),
        "max_ground": start[2] - height + 0.25,
    }
    flight = validate_subset(HardwareOptions, keys, "options")
    flight.load_policy()
    nodes, domain = _flight_nodes(flight, plan), options.domain or isolation.reserve_domain()
    namespace, out = options.root(), flight_folder(options)
    place = {"start": [*start[:2], start[2] - height], "start_attitude": start[3:7]}
    standin = parameters(
        StandInParameters,
        dict(options) | dict(flight),
        **place,
        start_yaw=options.yaw * bool(vehicle.gravity),
        summary=str(out / "rehearsal.json"),
    )
    recorder = parameters(RecorderParameters, options, bag=str(out / "bag"), linger=LANDING_TIME)
    return Graph(
        [NodeSpec("standin", standin), *nodes, NodeSpec("recorder", recorder)],
        namespace,
        isolation.confined_environment(domain),
        f"Rehearsing {plan.duration:.1f} s of flight against a stand-in for {options.autopilot}, "
        f"in real time and on this machine only: ROS_DOMAIN_ID={domain}",
        lambda: _conclude(out),
        patient=True,
    )


def _conclude(out: Path) -> str:
    from symtrack_ros.logs import evaluation  # slow to import, so not before the nodes start

    fate = json.loads((out / "rehearsal.json").read_bytes())
    problem = "it crashed" if fate["crashed"] else ""
    if not (fate["mission_done"] and fate["landed"]) or problem:
        reasons = ", ".join(filter(None, [problem, fate["faults"]])) or "it was stopped"
        raise SymtrackError(f"the rehearsal did not finish: {reasons}. Its bag is {out / 'bag'}")
    metrics = evaluation.evaluate(out / "bag", out)
    notes = [evaluation.headline(metrics)]
    if fate["touchdown_speed_m_s"]:
        notes.append(f"Touched down at {fate['touchdown_speed_m_s']:.2f} m/s")
    if fate["policy_fault"]:
        notes.append(f"The geometric controller took over, as {fate['policy_fault']}")
    return "\n".join(
        [*notes, f"Wrote {out / 'report.html'}, metrics.json, rehearsal.json and bag/"]
    )
