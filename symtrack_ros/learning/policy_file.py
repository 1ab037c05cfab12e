"""Writes a policy file of any format."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from symtrack_ros import __version__
from symtrack_ros.control import policy
from symtrack_ros.control.metadata import Network, PolicyInfo, ReplayCheck
from symtrack_ros.files import Schema, replacing
from symtrack_ros.geometry import Array, Quaternion, Vec3
from symtrack_ros.vehicles import Vehicle
from symtrack_ros.vehicles.actions import command_channels
from symtrack_ros.vehicles.state import Reference, State

OPSET, IR_VERSION = 17, 8  # old enough for every onnxruntime that a ROS distribution ships


def common_keys(vehicle: Vehicle, action: str, scores: Mapping[str, Any]) -> dict[str, Any]:
    """Of `PolicyInfo`, with the check's outputs still to come. Each score is a named tuple."""
    return {
        "written_by": f"symtrack {__version__}",
        "vehicle": vehicle,
        "action": action,
        "channels": command_channels(vehicle, action),
        "evaluation": {
            law: {key: x if math.isfinite(x) else None for key, x in score._asdict().items()}
            for law, score in scores.items()
        },
        "check": ReplayCheck(inputs=_check_inputs(vehicle), outputs=[]),
    }


def _check_inputs(vehicle: Vehicle) -> list[tuple[State, Reference]]:
    rng = np.random.default_rng(0)

    def near(*centre: float) -> list[float]:
        return [round(value + rng.normal(0, 0.02), 3) for value in centre]

    def state() -> State:
        attitude = Quaternion.exp(Vec3(*near(0.2, -0.1, 0.5)))
        return State(
            Vec3(*near(0, 0, 1)), attitude, Vec3(*near(1, -1, 0.5)), Vec3(*near(0.3, 0.2, 0.1))
        )

    rest, span = np.array(vehicle.rest_action()), np.ptp(vehicle.action_range(), axis=0)
    goals = [state(), state(), state(), State.from_tangent(near(30, -40, 9, 0, 0.3, 2.5, *[0] * 6))]
    return [(state(), Reference(goal, (rest + span * near(*0 * rest)).tolist())) for goal in goals]


def model_of(
    nodes: Sequence[onnx.NodeProto], tensors: Mapping[str, Array], features: int, efforts: int
) -> onnx.ModelProto:
    """`nodes` lead from `policy.INPUT` to `policy.OUTPUT`."""

    def port(name: str, width: int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", width])

    graph = helper.make_graph(
        nodes,
        "policy",
        [port(policy.INPUT, features)],
        [port(policy.OUTPUT, efforts)],
        [numpy_helper.from_array(np.asarray(a, np.float32), name) for name, a in tensors.items()],
    )
    return helper.make_model(
        graph,
        producer_name="symtrack",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )


def _named(tree: Any) -> Any:
    """Schemas and named tuples as JSON objects, so that each gain carries its name."""
    if hasattr(tree, "_asdict"):
        return {name: _named(branch) for name, branch in tree._asdict().items()}
    if isinstance(tree, Vehicle | ReplayCheck):
        return tree.model_dump()
    return {name: _named(branch) for name, branch in tree} if isinstance(tree, Schema) else tree


def encode(model: onnx.ModelProto | bytes, info: PolicyInfo, network: Network) -> bytes:
    """`network` is the original of `model`, so that loading the file compares the two."""
    model = onnx.load_from_string(model) if isinstance(model, bytes) else model
    check = ReplayCheck(inputs=info.check.inputs, outputs=info.replay(network))
    text = json.dumps(_named(info.model_copy(update={"check": check})))
    entries = {policy.METADATA_KEY: text, policy.CHECKSUM_KEY: policy.checksum(text)}
    helper.set_model_props(model, entries)
    return model.SerializeToString()


def write(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)
