"""The policy file: one ONNX network whose metadata says all that is needed to fly it."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic

from symtrack_ros.assets import locate
from symtrack_ros.control import loop
from symtrack_ros.control.estimator import EstimatorGains
from symtrack_ros.control.geometric import GeometricGains, geometric_effort
from symtrack_ros.control.observation import FEATURE_NAMES, Effort, features
from symtrack_ros.errors import SymtrackError, require_modules
from symtrack_ros.files import Schema, validate
from symtrack_ros.geometry.layout import flatten
from symtrack_ros.symmetry import reduction
from symtrack_ros.vehicles.actions import ACTIONS, ActionName
from symtrack_ros.vehicles.description import Vehicle
from symtrack_ros.vehicles.state import Reference, State

FORMAT_VERSION = 1
METADATA_KEY, INPUT, OUTPUT = "symtrack", "features", "effort"
MAX_BYTES = 16 << 20
PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}

Network = Callable[[Sequence[float]], Effort]


class Fallback(Schema):
    """The geometric controller, tuned in the same run."""

    estimator: EstimatorGains
    gains: GeometricGains


class Check(Schema):
    """Inputs to a few control steps, and what came out when the file was written."""

    inputs: Annotated[list[tuple[State, Reference]], pydantic.Field(min_length=1, max_length=100)]
    outputs: list[float]


class PolicyInfo(Schema):
    """docs/formats.md describes each key."""

    format_version: Literal[1]
    written_by: str
    vehicle: Vehicle
    action: ActionName
    channels: list[str]
    limits: dict[str, float]
    reduction: str
    symmetry_order: int
    features: list[str]
    estimator: EstimatorGains
    geometric: Fallback
    training: dict[str, Any]
    evaluation: dict[str, dict[str, float | None]]
    check: Check


def replay(info: PolicyInfo, network: Network) -> list[float]:
    """Every effort and command that the two laws give for the file's check inputs.

    Whole steps are replayed, so damage to a gain or to the vehicle shows, as does damage to a
    weight, and so would a release whose control loop no longer suited the file.
    """
    action = ACTIONS[info.action]
    constants = loop.Constants.of(info.vehicle, action)
    laws: list[tuple[EstimatorGains, loop.Law]] = [
        (info.estimator, lambda seen: network(features(seen))),
        (
            info.geometric.estimator,
            lambda seen: geometric_effort(constants, action, info.geometric.gains, seen),
        ),
    ]
    outputs = []
    for gains, law in laws:
        remembered = loop.commands_remembered(info.vehicle)
        memory = loop.begin(constants.model, action, *info.check.inputs[0], remembered)
        for state, reference in info.check.inputs:
            memory, effort = loop.step(constants, action, gains, law, memory, state, reference)
            outputs += [effort, memory.commands[0]]
    return flatten(outputs)


@dataclass(frozen=True)
class Policy:
    path: Path
    info: PolicyInfo
    network: Network

    def require_vehicle(self, vehicle: Vehicle) -> None:
        if differences := self.info.vehicle.differences(vehicle):
            raise SymtrackError(
                f"{self.path} is a policy for another vehicle: it was trained for "
                f"'{self.info.vehicle.name}', and '{vehicle.name}' differs in "
                f"{', '.join(differences)}. Train one with `symtrack train`"
            )


def load_policy(name_or_path: str | Path, device: str = "cpu") -> Policy:
    """Open a policy file and replay its check. `device` is "cpu" or "cuda"."""
    path = locate("policy", name_or_path)
    session = _open_session(path, device)
    info = _read_info(path, session.get_modelmeta().custom_metadata_map)
    row = np.zeros((1, len(FEATURE_NAMES)), np.float32)
    outputs, feed = [OUTPUT], {INPUT: row}

    def network(inputs: Sequence[float]) -> Effort:
        row[0] = inputs
        return session.run(outputs, feed)[0][0].tolist()

    try:
        intact = np.allclose(replay(info, network), info.check.outputs, rtol=1e-4, atol=1e-4)
    except Exception as error:  # onnxruntime's errors share no narrower base class
        raise SymtrackError(f"{path} is damaged: it does not run ({_one_line(error)})") from None
    if not intact:
        raise SymtrackError(f"{path} is damaged: it no longer gives the outputs recorded in it")
    return Policy(path, info, network)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:200]


def _open_session(path: Path, device: str) -> Any:
    require_modules("onnxruntime", extra="cpu")
    import onnxruntime  # an extra, which training does without

    if device not in PROVIDERS:
        raise SymtrackError(f"device must be one of {', '.join(PROVIDERS)}, not '{device}'")
    unavailable = SymtrackError(
        f"device '{device}' is not available: it needs onnxruntime-gpu in place of onnxruntime, "
        "and a working CUDA"
    )
    if PROVIDERS[device] not in onnxruntime.get_available_providers():
        raise unavailable
    if path.stat().st_size > MAX_BYTES:
        raise SymtrackError(f"{path} is not a symtrack policy: over {MAX_BYTES >> 20} MiB")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # errors are raised, so they need not be printed too
    try:
        # From bytes, a model cannot refer to other files.
        session = onnxruntime.InferenceSession(
            path.read_bytes(), options, [PROVIDERS[device]], enable_fallback=False
        )
    except Exception as error:
        raise SymtrackError(f"{path} is damaged or is not ONNX ({_one_line(error)})") from None
    if PROVIDERS[device] not in session.get_providers():
        raise unavailable
    return session


def _read_info(path: Path, metadata: dict[str, str]) -> PolicyInfo:
    if METADATA_KEY not in metadata:
        raise SymtrackError(f"{path} is ONNX but not a symtrack policy: it has no policy metadata")
    try:
        data = json.loads(metadata[METADATA_KEY])
        newer = data["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError):
        raise SymtrackError(f"{path} is damaged: its metadata cannot be read") from None
    if newer:
        raise SymtrackError(f"{path} has format {data['format_version']}: upgrade symtrack")
    info = validate(PolicyInfo, data, f"{path} is damaged")
    if info.features != FEATURE_NAMES or info.reduction != reduction.NAME:
        raise SymtrackError(f"{path} is damaged: its features are not those of its format")
    if info.channels != ACTIONS[info.action].channels(info.vehicle):
        raise SymtrackError(f"{path} is damaged: its channels are not those of its vehicle")
    return info
