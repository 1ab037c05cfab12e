"""Exports a torch or Stable-Baselines3 policy, trained on our environments, as a policy file."""

import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

from symtrack_ros.control import policy
from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import replacing
from symtrack_ros.learning import policy_file
from symtrack_ros.learning.mdp.export import describe
from symtrack_ros.outputs import refuse_to_overwrite


class _Predictor(torch.nn.Module):  # type: ignore[misc]
    """Stable-Baselines3's `predict(deterministic=True)`, behind any VecNormalize."""

    def __init__(self, model: Any, env: Any) -> None:
        from stable_baselines3.common.vec_env import unwrap_vec_normalize

        super().__init__()
        self.policy = model.policy
        self._scaler: Any = unwrap_vec_normalize(env) or model.get_vec_normalize_env()

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if (scaler := self._scaler) and scaler.norm_obs:
            deviation = np.sqrt(scaler.obs_rms.var + scaler.epsilon)
            features = features - features.new_tensor(scaler.obs_rms.mean)
            features = features / features.new_tensor(deviation)
            features = features.clamp(-scaler.clip_obs, scaler.clip_obs)
        return self.policy._predict(features, deterministic=True).clamp(-1.0, 1.0)


def export_policy(model: Any, env: Any, path: str | Path, force: bool = False) -> None:
    """`model` is a Stable-Baselines3 model, or a torch module from observations to actions.

    `env` is one of our Gymnasium environments, made as the one that it was trained on.
    """
    inner = getattr(env, "unwrapped", None)
    inner = inner.envs[0].unwrapped if inner and hasattr(inner, "envs") else inner
    path, environment = Path(path), getattr(inner, "environment", None)
    if environment is None:
        raise SymtrackError("give one of symtrack's environments, in this process")
    refuse_to_overwrite(path, force)
    module = model if isinstance(model, torch.nn.Module) else _Predictor(model, env)
    device = next(module.parameters(), torch.zeros(0)).device

    def network(features: Any) -> list[float]:
        return module(torch.tensor([features], dtype=torch.float32, device=device))[0].tolist()

    info = describe(environment, {"learner": type(model).__name__}, {})
    modes = [(part, part.training) for part in module.modules()]
    try:
        module.eval()
        with torch.no_grad(), replacing(path) as scratch:
            graph = _to_onnx(module, environment.features, environment.efforts, device)
            scratch.write_bytes(policy_file.encode(graph, info, network))
            policy.load_policy(scratch)  # compares the ONNX graph with the module
    finally:
        for part, training in modes:
            part.training = training


def _to_onnx(module: torch.nn.Module, features: int, efforts: int, device: torch.device) -> bytes:
    example, file = torch.zeros(2, features, device=device), io.BytesIO()
    try:
        fits = module(example).shape == (2, efforts)
    except (RuntimeError, AttributeError):
        fits = False
    if not fits:
        raise SymtrackError(f"the policy must map (batch, {features}) to (batch, {efforts})")
    with warnings.catch_warnings():
        # This exporter warns that it is deprecated, but the newer one needs onnxscript.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            (example,),
            file,
            input_names=[policy.INPUT],
            output_names=[policy.OUTPUT],
            dynamic_axes={name: {0: "batch"} for name in (policy.INPUT, policy.OUTPUT)},
            opset_version=policy_file.OPSET,
            dynamo=False,
        )
    return file.getvalue()
