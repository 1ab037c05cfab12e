"""Which nodes run, and with what: described once for the launch files and for `symtrack fly`.

Building a graph checks every input, so bad input gets one message before any node starts.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field

from symtrack_ros.assets import user_path
from symtrack_ros.errors import SymtrackError, require_modules
from symtrack_ros.files import (
    Schema,
    SchemaT,
    make_writable_folder,
    new_flight_folder,
    refuse_to_overwrite,
    validate_subset,
)
from symtrack_ros.nodes import isolation
from symtrack_ros.nodes.parameters import (
    Control,
    ControllerParameters,
    PlannerParameters,
    RecorderParameters,
    SimulatorParameters,
    TrainerParameters,
    World,
)
from symtrack_ros.planning.mission import load_mission
from symtrack_ros.planning.planner import plan_mission
from symtrack_ros.vehicles.description import load_vehicle

SETTLING = 0.5  # s flown after the mission's end
CLEARANCE = 0.3  # m between the floor and a mission that would touch it
LOST = 1.0  # m of error at which a flight has failed
LANDING_TIME = 600.0  # s
_RESULTS = "report.html", "metrics.json", "rehearsal.json"
ROS_ARGUMENTS = ["-r", "/clock:=clock"]  # each vehicle has its own clock, in its namespace


class NodeSpec(NamedTuple):
    name: str  # of the node, of its module, and with `symtrack_` in front, of its executable
    parameters: dict[str, Any]


class Graph(NamedTuple):
    """It runs until any node exits, which should be the first. If `patient`, only that counts."""

    nodes: list[NodeSpec]
    namespace: str
    environment: dict[str, str]
    announcement: str
    conclude: Callable[[], str] = lambda: "Done"
    patient: bool = False  # it outlives its other nodes, and its end may take a landing

    def ends_with(self, name: str) -> bool:
        return not self.patient or name == self.nodes[0].name

    @property
    def grace(self) -> float:
        """Seconds that a node has to end, once it is told to."""
        return LANDING_TIME if self.patient else 20.0

    def outcome(self, statuses: dict[str, int]) -> str:
        """The conclusion, given the nodes' exit statuses in order of exit."""
        first = next(iter(statuses))
        for name, status in statuses.items():
            if status != 0:
                raise SymtrackError(f"the {name} failed, with status {status}")
        if first != self.nodes[0].name and not self.patient:
            raise SymtrackError(f"the {first} was stopped before the end")
        return self.conclude()


class Namespaced(Schema):
    namespace: str = Field("", description="of every node and topic, to run several vehicles")

    def root(self) -> str:
        if not re.fullmatch(r"/?([A-Za-z_]\w*(/|$))*", self.namespace, re.ASCII):
            raise SymtrackError(f"namespace '{self.namespace}' is not a valid ROS name")
        return "/" + self.namespace.strip("/")


class SimulationOptions(Control, World, Namespaced):
    policy: str = Field("crazyflie", description="a shipped policy's name, or a policy file")
    mission: str = Field("", description="a shipped name or a file; by default one that suits")
    out: str = Field("", description="the folder for bag and report; by default flights/DATE_TIME")
    force: bool = Field(False, description="replace an earlier flight in that folder")
    autopilot: Literal["", "px4", "ardupilot", "crazyflie", "wrench"] = Field(
        "", description="rehearse from the ground, through the supervisor and this stand-in"
    )
    yaw: float = Field(
        0.0, description="rad; in a rehearsal, it stands turned so far from the mission's start"
    )
    domain: int = Field(0, ge=0, le=232, description="the ROS domain; 0 picks an unused one")


class TrainingOptions(TrainerParameters, Namespaced):
    pass


class RecordingOptions(RecorderParameters, Namespaced):
    use_sim_time: bool = Field(False, description="time the bag by the namespace's clock topic")


def parameters(
    schema: type[SchemaT], options: Schema | dict[str, Any], **more: Any
) -> dict[str, Any]:
    """The options that `schema` shares, and `more`, in the types that ROS takes."""
    return validate_subset(schema, dict(options) | more, "options").model_dump(mode="json")


def simulation(options: SimulationOptions) -> Graph:
    if options.autopilot:
        from symtrack_ros.nodes.hardware import rehearsal  # which builds on this module

        return rehearsal(options)
    if options.yaw:
        raise SymtrackError("yaw is for a rehearsal: choose an autopilot")
    policy = options.load_policy()
    options = options.model_copy(
        update={"mission": options.mission or policy.info.vehicle.example_mission}
    )
    plan = plan_mission(load_mission(options.mission), policy.info.vehicle)
    plan.require_rest()
    namespace, domain = options.root(), options.domain or isolation.reserve_domain()
    out = flight_folder(options)

    start = plan.outline(1)[0].tolist()
    simulator = parameters(
        SimulatorParameters,
        options,
        action=policy.info.action,
        start=start[:3],
        start_attitude=start[3:7],
        floor=min(0.0, float(plan.curve.extent()[0, 2]) - CLEARANCE),
        duration=plan.duration + SETTLING,
        wait_for="planner,controller,recorder",
    )
    controller = parameters(ControllerParameters, options, autostart=True, lockstep=True)
    recorder = parameters(RecorderParameters, options, bag=str(out / "bag"), complete=True)

    def conclude() -> str:
        from symtrack_ros.logs import evaluation  # slow to import, so not before the nodes start

        metrics = evaluation.evaluate(out / "bag", out)
        summary = (
            f"{evaluation.headline(metrics)}\nWrote {out / 'report.html'}, metrics.json and bag/"
        )
        if not metrics["position_max_m"] < LOST:
            raise SymtrackError(f"the vehicle was lost. {summary}")
        if metrics["duration_s"] < plan.duration:
            raise SymtrackError(f"the flight was cut short. {summary}")
        return summary

    return Graph(
        [
            NodeSpec("simulator", simulator),
            NodeSpec("planner", parameters(PlannerParameters, options, autostart=True)),
            NodeSpec("controller", controller),
            NodeSpec("recorder", recorder | {"use_sim_time": True}),
        ],
        namespace,
        isolation.confined_environment(domain),
        f"Simulating {plan.duration:.1f} s of flight, on this machine only: ROS_DOMAIN_ID={domain}",
        conclude,
    )


def flight_folder(options: SimulationOptions) -> Path:
    """The last check of a simulation, as it removes the flight that is being replaced."""
    if options.window and not os.environ.get("DISPLAY"):
        raise SymtrackError("PyBullet's window needs a display, and DISPLAY is not set")
    require_modules(
        "pybullet", "rosbags", "plotly", *["pymavlink"] * bool(options.autopilot), extra="sim"
    )
    out = user_path(options.out) if options.out else new_flight_folder(options.root())
    _clear_flight(out, options.force)
    return out


def _clear_flight(out: Path, force: bool) -> None:
    """Remove only what a flight writes, never other files that share the folder."""
    bag = out / "bag"
    refuse_to_overwrite(bag, force)
    files = [bag / "bag.mcap", bag / "metadata.yaml"]
    if others := sorted(set(bag.glob("*")) - set(files)):
        raise SymtrackError(f"{others[0]} is not from a flight, so {bag} was left alone")
    for file in (*files, *(out / name for name in _RESULTS)) if bag.exists() else ():
        file.unlink(missing_ok=True)
    make_writable_folder(bag)
    bag.rmdir()


def training(options: TrainingOptions) -> Graph:
    options.for_vehicle(load_vehicle(options.vehicle))
    require_modules("jax", "onnx", extra="train")
    refuse_to_overwrite(user_path(options.out), options.force)
    trainer = NodeSpec("trainer", parameters(TrainerParameters, options))
    return Graph([trainer], options.root(), dict(os.environ), f"Training for {options.vehicle}")


def recording(options: RecordingOptions) -> Graph:
    """This one only listens, so it stays in the user's own domain."""
    values = parameters(RecorderParameters, options) | {"use_sim_time": options.use_sim_time}
    return Graph([NodeSpec("recorder", values)], options.root(), dict(os.environ), "Recording")
