"""A policy on a quotient MDP as a policy file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import helper

from symtrack_ros.control import policy
from symtrack_ros.control.lifted import feature_names
from symtrack_ros.control.metadata import LiftedInfo
from symtrack_ros.geometry import Array
from symtrack_ros.learning import policy_file
from symtrack_ros.learning.dense import Layers, forward
from symtrack_ros.learning.mdp.environment import Environment


def describe(
    environment: Environment, training: Mapping[str, Any], scores: Mapping[str, Any]
) -> LiftedInfo:
    vehicle, loop = environment.task.vehicle, environment.loop
    return LiftedInfo(
        format_version=2,
        reduction=environment.reduction,
        group=loop.reduction.group,
        features=feature_names(vehicle, loop.reduction),
        tuning=loop.tuning,
        training=dict(training),
        **policy_file.common_keys(vehicle, vehicle.action, scores),
    )


def encode(layers: Layers, info: LiftedInfo) -> bytes:
    layers = [np.asarray(layer, float) for layer in layers]
    tensors: dict[str, Array] = {}
    nodes, source = [], policy.INPUT
    for number, layer in enumerate(layers, 1):
        parts = {f"weights_{number}": layer[:, :-1], f"biases_{number}": layer[:, -1]}
        total = policy.OUTPUT if number == len(layers) else f"sum_{number}"
        nodes.append(helper.make_node("Gemm", [source, *parts], [total], transB=1))
        tensors, source = tensors | parts, f"hidden_{number}"
        nodes.append(helper.make_node("Tanh", [total], [source]))
    model = policy_file.model_of(nodes[:-1], tensors, len(info.features), len(info.channels))
    return policy_file.encode(model, info, lambda seen: forward(layers, np.c_[seen])[:, 0].tolist())
