"""The policy file: one ONNX network whose metadata says all that is needed to fly it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from symtrack_ros.assets import locate
from symtrack_ros.control.metadata import FORMATS, Network, PolicyInfo
from symtrack_ros.errors import SymtrackError, require_modules
from symtrack_ros.files import read_at_most, validate
from symtrack_ros.geometry import Scalars
from symtrack_ros.vehicles import Vehicle
from symtrack_ros.vehicles.actions import command_range

METADATA_KEY, INPUT, OUTPUT = "symtrack", "features", "effort"
CHECKSUM_KEY = "symtrack_sha256"  # of the metadata; release 0.1 wrote none
MAX_BYTES = 16 << 20
PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


@dataclass(frozen=True)
class Policy:
    path: Path
    info: PolicyInfo
    network: Network
    sha256: str  # of the file

    def identity(self) -> dict[str, Any]:
        """What a bag stores of it."""
        info = self.info
        return {
            "path": str(self.path.resolve()),
            "sha256": self.sha256,
            "channels": info.channels,
            "ranges": command_range(info.vehicle, info.action).tolist(),
            "weightless": not info.vehicle.gravity,
        } | info.model_dump(mode="json", include={"written_by", "vehicle", "action", "training"})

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
    if path.suffix.lower() in (".yaml", ".yml"):
        raise SymtrackError(f"{path} is no policy: `symtrack train` makes one from a vehicle file")
    content = read_at_most(path, MAX_BYTES)
    session, metadata = _open_session(path, content, device)
    info = _read_info(path, metadata)
    row = np.zeros((1, len(info.features)), np.float32)
    outputs, feed = [OUTPUT], {INPUT: row}

    def network(inputs: Sequence[float]) -> Scalars:
        row[0] = inputs
        return session.run(outputs, feed)[0][0].tolist()

    try:
        with np.errstate(all="ignore"):
            intact = np.allclose(info.replay(network), info.check.outputs, rtol=1e-4, atol=1e-4)
    except Exception as error:  # onnxruntime's errors share no narrower base class
        raise SymtrackError(f"{path} is damaged: it does not run ({_one_line(error)})") from None
    if not intact:
        raise SymtrackError(f"{path} is damaged: it no longer gives the outputs recorded in it")
    if metadata.get(CHECKSUM_KEY) not in (None, checksum(metadata[METADATA_KEY])):
        raise SymtrackError(f"{path} is damaged: its metadata has changed since it was written")
    return Policy(path, info, network, hashlib.sha256(content).hexdigest())


def checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:200]


def _open_session(path: Path, content: bytes, device: str) -> tuple[Any, dict[str, str]]:
    """And its metadata."""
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
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # errors are raised, so they need not be printed too
    try:
        # From bytes, a model cannot refer to other files.
        session = onnxruntime.InferenceSession(
            content, options, [PROVIDERS[device]], enable_fallback=False
        )
        metadata = session.get_modelmeta().custom_metadata_map
    except Exception as error:
        raise SymtrackError(f"{path} is damaged or is not ONNX ({_one_line(error)})") from None
    if PROVIDERS[device] not in session.get_providers():
        raise unavailable
    return session, metadata


def _read_info(path: Path, metadata: dict[str, str]) -> PolicyInfo:
    if METADATA_KEY not in metadata:
        raise SymtrackError(f"{path} is ONNX but not a symtrack policy: it has no policy metadata")
    try:
        data = json.loads(metadata[METADATA_KEY])
        version = data["format_version"]
        schema = None if version > max(FORMATS) else FORMATS[version]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise SymtrackError(f"{path} is damaged: its metadata cannot be read") from None
    if schema is None:
        raise SymtrackError(f"{path} has format {version!r:.20}: upgrade symtrack")
    info = validate(schema, data, f"{path} cannot be used")
    if inconsistency := info.inconsistency():
        raise SymtrackError(f"{path} is damaged: {inconsistency}")
    return info
