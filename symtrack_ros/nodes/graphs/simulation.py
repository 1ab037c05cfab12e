"""The graphs of a simulated flight: in the air throughout, or rehearsed through a stand-in."""

import json
import os
import socket
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from symtrack_ros.assets import user_path
from symtrack_ros.autopilots.crazyflie import FULL_THRUSTS
from symtrack_ros.autopilots.registry import Autopilot
from symtrack_ros.control.policy import Policy
from symtrack_ros.errors import SymtrackError, require_modules
from symtrack_ros.files import new_flight_folder, validate_subset
from symtrack_ros.nodes import isolation
from symtrack_ros.nodes.graphs.flight_folder import FlightFolder
from symtrack_ros.nodes.graphs.graph import LANDING_TIME, Graph, Namespaced, NodeSpec, parameters
from symtrack_ros.nodes.graphs.hardware import HardwareOptions, airborne_plan, supervised_nodes
from symtrack_ros.nodes.parameters import (
    Control,
    ControllerParameters,
    PlannerParameters,
    RecorderParameters,
    SimulatorParameters,
    StandInParameters,
    WorldParameters,
)
from symtrack_ros.planning.mission import load_mission
from symtrack_ros.planning.planner import plan_mission
from symtrack_ros.vehicles import Vehicle
from symtrack_ros.vehicles.description import load_vehicle
from symtrack_ros.vehicles.state import ATTITUDE

SETTLING = 0.5  # s flown after the mission's end
CLEARANCE = 0.3  # m between the floor and a mission that would touch it
LOST = 1.0  # m of error at which a flight has failed


class SimulationOptions(Control, WorldParameters, Namespaced):
    policy: str = Field("crazyflie", description="a shipped policy's name, or a policy file")
    mission: str = Field("", description="a shipped name or a file; by default one that suits")
    out: str = Field("", description="the folder for bag and report; by default flights/DATE_TIME")
    force: bool = Field(False, description="replace an earlier flight there, if this one succeeds")
    autopilot: Literal["", Autopilot] = Field(
        "", description="rehearse from the ground, through the supervisor and this stand-in"
    )
    yaw: float = Field(
        0.0, description="rad; in a rehearsal, it stands turned so far from the mission's start"
    )
    true_vehicle: str = Field("", description="the vehicle to simulate; by default the policy's")
    domain: int = Field(0, ge=0, le=232, description="the ROS domain; 0 picks an unused one")


def simulation(options: SimulationOptions) -> Graph:
    if options.yaw and not options.autopilot:
        raise SymtrackError("yaw is for a rehearsal: choose an autopilot")
    policy = options.load_policy()
    if options.true_vehicle:
        _require_compatible(load_vehicle(options.true_vehicle), policy.info.vehicle)
    options = options.model_copy(
        update={"mission": options.mission or policy.info.vehicle.example_mission}
    )
    return (_rehearsal if options.autopilot else _airborne)(options, policy)


def _require_compatible(true: Vehicle, own: Vehicle) -> None:
    if (true.kind, true.channels(), true.period) != (own.kind, own.channels(), own.period):
        raise SymtrackError(
            f"the true vehicle must have the kind, the inputs and the control_rate of {own.name}"
        )


def _airborne(options: SimulationOptions, policy: Policy) -> Graph:
    plan = plan_mission(load_mission(options.mission), policy.info.vehicle)
    plan.require_rest()
    namespace, domain = options.root(), options.domain or isolation.reserve_domain()
    folder = _flight_folder(options)
    bag = folder.recording / "bag"

    start = plan.outline(1)[0].tolist()
    simulator = parameters(
        SimulatorParameters,
        options,
        vehicle=options.true_vehicle,
        action=policy.info.action,
        start=start[:3],
        start_attitude=start[ATTITUDE],
        floor=min(0.0, float(plan.curve.extent()[0, 2]) - CLEARANCE),
        duration=plan.duration + SETTLING,
        wait_for="planner,controller,recorder",
    )
    controller = parameters(ControllerParameters, options, autostart=True, lockstep=True)
    recorder = parameters(RecorderParameters, options, bag=str(bag), complete=True)

    return Graph(
        [
            NodeSpec("simulator", simulator),
            NodeSpec("planner", parameters(PlannerParameters, options, autostart=True)),
            NodeSpec("controller", controller),
            NodeSpec("recorder", recorder | {"use_sim_time": True}),
        ],
        namespace,
        isolation.confined_environment(domain) | isolation.prompt_profile(),
        f"Simulating {plan.duration:.1f} s of {options.mission} into {folder.out}, "
        f"on this machine only: ROS_DOMAIN_ID={domain}",
        lambda: _conclude_airborne(folder, plan.duration),
        note=folder.note(),
    )


def _standin_wires(autopilot: str, policy: Policy) -> dict[str, Any]:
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


def _rehearsal(options: SimulationOptions, policy: Policy) -> Graph:
    vehicle, plan = policy.info.vehicle, airborne_plan(options.mission, policy)
    start = plan.outline(1)[0].tolist()
    lowest = float(plan.curve.extent()[0, 2])
    ground = min(0.0, lowest - 0.5) if start[2] < 50 else lowest - 1.0
    if vehicle.gravity and plan.rules.bounds[0, 2] > ground:
        ground = plan.rules.bounds[0, 2]
    height = max(start[2] - ground, 0.2) if vehicle.gravity else 0.0
    keys = dict(options) | _standin_wires(options.autopilot, policy)
    keys |= {"takeoff_height": min(height, 50.0), "max_ground": start[2] - height + 0.25}
    flight = validate_subset(HardwareOptions, keys, "options")
    flight.require_suited(policy)
    nodes, domain = supervised_nodes(flight, plan), options.domain or isolation.reserve_domain()
    namespace, folder = options.root(), _flight_folder(options)
    place = {"start": [*start[:2], start[2] - height], "start_attitude": start[ATTITUDE]}
    standin = parameters(
        StandInParameters,
        dict(options) | dict(flight),
        **place,
        vehicle=options.true_vehicle,
        start_yaw=options.yaw * bool(vehicle.gravity),
        summary=str(folder.recording / "rehearsal.json"),
    )
    bag = folder.recording / "bag"
    recorder = parameters(RecorderParameters, options, bag=str(bag), linger=LANDING_TIME)
    return Graph(
        [NodeSpec("standin", standin), *nodes, NodeSpec("recorder", recorder)],
        namespace,
        isolation.confined_environment(domain),
        f"Rehearsing {plan.duration:.1f} s of {options.mission} into {folder.out}, "
        f"against a stand-in for {options.autopilot}, in real time "
        f"and on this machine only: ROS_DOMAIN_ID={domain}",
        lambda: _conclude_rehearsal(folder),
        patient=True,
        note=folder.note(),
    )


def _conclude_airborne(folder: FlightFolder, duration: float) -> str:
    metrics, headline = _evaluate(folder)
    problem = ""
    if not metrics["position_max_m"] < LOST:
        problem = "the vehicle was lost"
    elif metrics["duration_s"] < duration:
        problem = "the flight was cut short"
    if problem:
        raise SymtrackError(f"{problem}. {headline}\n{_written(folder.recording, 'metrics.json')}")
    folder.finish()
    return f"{headline}\n{_written(folder.out, 'metrics.json')}"


def _conclude_rehearsal(folder: FlightFolder) -> str:
    fate = json.loads((folder.recording / "rehearsal.json").read_bytes())
    problem = "it crashed" if fate["crashed"] else ""
    if not (fate["mission_done"] and fate["landed"]) or problem:
        reasons = ", ".join(filter(None, [problem, fate["faults"]])) or "it was stopped"
        raise SymtrackError(
            f"the rehearsal did not finish: {reasons}. Its bag is {folder.recording / 'bag'}"
        )
    _, headline = _evaluate(folder)
    folder.finish()
    notes = [headline]
    if fate["touchdown_speed_m_s"]:
        notes.append(f"Touched down at {fate['touchdown_speed_m_s']:.2f} m/s")
    if fate["policy_fault"]:
        notes.append(f"The geometric controller took over, as {fate['policy_fault']}")
    return "\n".join([*notes, _written(folder.out, "metrics.json, rehearsal.json")])


def _evaluate(folder: FlightFolder) -> tuple[dict[str, Any], str]:
    """Write the report beside the bag, and return the metrics and their headline."""
    from symtrack_ros.logs import evaluation  # slow to import, so not before the nodes start

    name = str(folder.out / "bag")
    metrics = evaluation.evaluate(folder.recording / "bag", folder.recording, name)
    return metrics, evaluation.headline(metrics)


def _written(folder: Path, other_files: str) -> str:
    return f"Wrote {folder / 'report.html'}, {other_files} and bag/"


def _flight_folder(options: SimulationOptions) -> FlightFolder:
    """Make the last checks of a simulation, and then its folder."""
    if options.window and not os.environ.get("DISPLAY"):
        raise SymtrackError("PyBullet's window needs a display, and DISPLAY is not set")
    require_modules(
        "pybullet", "rosbags", "plotly", *["pymavlink"] * bool(options.autopilot), extra="sim"
    )
    out = user_path(options.out) if options.out else new_flight_folder(options.root())
    return FlightFolder(out, options.force)
