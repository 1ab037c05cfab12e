"""The multirotor recipe's network and gains as a policy file."""

from pathlib import Path
from typing import Any

import onnx
from onnx import helper

from symtrack_ros.control import loop, policy
from symtrack_ros.control.metadata import GeometricTuning, PolicyInfo, RotorInfo
from symtrack_ros.control.observation import FEATURE_NAMES
from symtrack_ros.learning import policy_file
from symtrack_ros.learning.evaluation import Score
from symtrack_ros.learning.network import Weights, forward
from symtrack_ros.learning.rollout import Gains
from symtrack_ros.learning.settings import MDP_ONLY, Settings
from symtrack_ros.symmetry.rigid import SE2_R
from symtrack_ros.vehicles.actions import MAX_RATE
from symtrack_ros.vehicles.multirotor import Multirotor


def describe(
    vehicle: Multirotor,
    settings: Settings,
    symmetry_order: int,
    gains: dict[str, Gains],
    scores: dict[str, Score],
    scenario_changes: dict[str, Any] | None = None,
) -> RotorInfo:
    """The keys of `gains` and `scores` are the laws' names."""
    unused = {"scenario"} if settings.symmetry else {"scenario", "symmetry"}
    training = settings.model_dump(exclude=MDP_ONLY | unused)
    if scenario_changes:
        training["scenario"] = scenario_changes
    return RotorInfo(
        format_version=1,
        limits={
            "max_rotor_thrust_n": vehicle.max_thrust,
            "min_total_thrust_n": loop.LEAST_THRUST * vehicle.weight,
            "max_commanded_rate_rad_s": MAX_RATE,
        },
        reduction=SE2_R.group,
        symmetry_order=symmetry_order,
        features=FEATURE_NAMES,
        estimator=gains["network"].estimator,
        geometric=GeometricTuning(
            estimator=gains["geometric"].estimator, gains=gains["geometric"].law
        ),
        training=training,
        **policy_file.common_keys(vehicle, settings.action, scores),
    )


def write_policy(path: Path, weights: Weights, info: PolicyInfo) -> None:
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

    nodes = [
        layer("sum_1", policy.INPUT, "first", "first_bias"),
        helper.make_node("Tanh", ["sum_1"], ["hidden_1"]),
        layer("sum_2", "hidden_1", "second"),
        helper.make_node("Tanh", ["sum_2"], ["hidden_2"]),
        layer("linear", policy.INPUT, "skip", "last_bias"),
        layer(policy.OUTPUT, "hidden_2", "last", "linear"),
    ]
    model = policy_file.model_of(nodes, tensors, len(FEATURE_NAMES), 4)
    content = policy_file.encode(model, info, lambda features: forward(weights, features).tolist())
    policy_file.write(path, content)
