"""The graphs of one node: the trainer, and the recorder."""

import os

from pydantic import Field

from symtrack_ros.assets import user_path
from symtrack_ros.errors import require_modules
from symtrack_ros.nodes.graphs.graph import Graph, Namespaced, NodeSpec, parameters
from symtrack_ros.nodes.parameters import RecorderParameters, TrainerParameters
from symtrack_ros.outputs import refuse_to_overwrite
from symtrack_ros.vehicles.description import load_vehicle


class TrainingOptions(TrainerParameters, Namespaced):
    pass


class RecordingOptions(RecorderParameters, Namespaced):
    use_sim_time: bool = Field(False, description="time the bag by the namespace's clock topic")


def training(options: TrainingOptions) -> Graph:
    vehicle = load_vehicle(options.vehicle)
    options.for_vehicle(vehicle)
    vehicle.require_flyable()
    require_modules("jax", "onnx", extra="train")
    refuse_to_overwrite(user_path(options.out), options.force)
    trainer = NodeSpec("trainer", parameters(TrainerParameters, options))
    return Graph([trainer], options.root(), dict(os.environ), f"Training for {options.vehicle}")


def recording(options: RecordingOptions) -> Graph:
    """This one only listens, so it stays in the user's own domain."""
    values = parameters(RecorderParameters, options) | {"use_sim_time": options.use_sim_time}
    return Graph([NodeSpec("recorder", values)], options.root(), dict(os.environ), "Recording")
