"""Writes the policy file."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from symtrack_ros import __version__
from symtrack_ros.control import loop, policy
from symtrack_ros.control.observation import FEATURE_NAMES
from symtrack_ros.control.policy import Check, Fallback, PolicyInfo
from symtrack_ros.files import replacing
from symtrack_ros.geometry import Quaternion, Vec3
from symtrack_ros.learning.evaluation import Score
from symtrack_ros.learning.network import Weights, forward
from symtrack_ros.learning.rollout import Gains
from symtrack_ros.learning.settings import Settings
from symtrack_ros.symmetry import reduction
from symtrack_ros.vehicles.actions import ACTIONS, MAX_RATE
from symtrack_ros.vehicles.description import Vehicle
from symtrack_ros.vehicles.state import Reference, State

OPSET, IR_VERSION = 17, 8  # old enough for every onnxruntime that a ROS distribution ships


def describe(
    vehicle: Vehicle,
    settings: Settings,
    symmetry_order: int,
    gains: dict[str, Gains],
    scores: dict[str, Score],
) -> PolicyInfo:
    """The metadata, with the check's outputs still to be filled in. Keys are the laws' names."""
    return PolicyInfo(
        format_version=1,
        written_by=f"symtrack {__version__}",
        vehicle=vehicle,
        action=settings.action,
        channels=ACTIONS[settings.action].channels(vehicle),
        limits={
            "max_rotor_thrust_n": vehicle.max_thrust,
            "min_total_thrust_n": loop.LEAST_THRUST * vehicle.weight,
            "max_commanded_rate_rad_s": MAX_RATE,
        },
        reduction=reduction.NAME,
        symmetry_order=symmetry_order,
        features=FEATURE_NAMES,
        estimator=gains["network"].estimator,
        geometric=Fallback(estimator=gains["geometric"].estimator, gains=gains["geometric"].law),
        training=settings.model_dump(),
        evaluation={
            law: {key: x if math.isfinite(x) else None for key, x in score._asdict().items()}
            for law, score in scores.items()
        },
        check=Check(inputs=_check_inputs(vehicle), outputs=[]),
    )


def _check_inputs(vehicle: Vehicle) -> list[tuple[State, Reference]]:
    rng = np.random.default_rng(0)

    def near(*centre: float) -> list[float]:
        return [round(value + rng.normal(0, 0.02), 3) for value in centre]

    def state() -> State:
        attitude = Quaternion.exp(Vec3(*near(0.2, -0.1, 0.5)))
        return State(
            Vec3(*near(0, 0, 1)), attitude, Vec3(*near(1, -1, 0.5)), Vec3(*near(0.3, 0.2, 0.1))
        )

    hover = vehicle.hover_thrusts()
    return [(state(), Reference(state(), (hover * near(*hover**0)).tolist())) for _ in range(4)]


def _named(tree: Any) -> Any:
    """Named tuples as JSON objects, so that each gain carries its name."""
    if not hasattr(tree, "_asdict"):
        return tree
    return {name: _named(branch) for name, branch in tree._asdict().items()}


def write_policy(path: Path, weights: Weights, info: PolicyInfo) -> None:
    outputs = policy.replay(info, lambda features: forward(weights, features).tolist())
    info = info.model_copy(update={"check": Check(inputs=info.check.inputs, outputs=outputs)})
    hidden = len(weights.second)
    tensors = {
        "first": weights.first[:, :-1],
        "first_bias": weights.first[:, -1],
        "second": weights.second,
        "last": weights.last[:, :hidden],
        "skip": weights.last[:, hidden:-1],
        "last_bias": weights.last[:, -1],
    }

    def layer(output: str, *inputs: str) -> onnx.NodeProto:
        return helper.make_node("Gemm", inputs, [output], transB=1)

    def port(name: str, width: int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", width])

    graph = helper.make_graph(
        [
            layer("sum_1", policy.INPUT, "first", "first_bias"),
            helper.make_node("Tanh", ["sum_1"], ["hidden_1"]),
            layer("sum_2", "hidden_1", "second"),
            helper.make_node("Tanh", ["sum_2"], ["hidden_2"]),
            layer("linear", policy.INPUT, "skip", "last_bias"),
            layer(policy.OUTPUT, "hidden_2", "last", "linear"),
        ],
        "policy",
        [port(policy.INPUT, len(FEATURE_NAMES))],
        [port(policy.OUTPUT, 4)],
        [numpy_helper.from_array(a.astype(np.float32), name) for name, a in tensors.items()],
    )
    model = helper.make_model(
        graph,
        producer_name="symtrack",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    fallback = {name: _named(gains) for name, gains in info.geometric}
    metadata = info.model_dump() | {"estimator": _named(info.estimator), "geometric": fallback}
    helper.set_model_props(model, {policy.METADATA_KEY: json.dumps(metadata)})
    with replacing(path) as scratch:
        scratch.write_bytes(model.SerializeToString())
