"""A whole batch of our environments as one Stable-Baselines3 VecEnv, in one compiled step."""

from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from symtrack_ros.geometry import Array
from symtrack_ros.interop.gymnasium import TrackingVectorEnv


class TrackingVecEnv(VecEnv):  # type: ignore[misc]
    """Takes the arguments of `gymnasium.make_vec`. An episode restarts in its last step."""

    def __init__(self, env_id: str, num_envs: int, **options: Any) -> None:
        vector: Any = gymnasium.make_vec(env_id, num_envs, **options)
        self._vector: TrackingVectorEnv = vector
        self.environment = self._vector.environment
        super().__init__(num_envs, vector.single_observation_space, vector.single_action_space)

    def reset(self) -> Array:
        features, _ = self._vector.reset(seed=self._seeds[0])
        self._reset_seeds()
        return features

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Array, Array, Array, list[dict[str, Any]]]:
        features, rewards, lost, truncated, errors = self._vector.stepper.step(self._actions)
        over = lost | truncated
        infos: list[dict[str, Any]] = [{"position_error": each} for each in errors.tolist()]
        for index in np.flatnonzero(over):
            infos[index]["terminal_observation"] = features[index]
            infos[index]["TimeLimit.truncated"] = bool(truncated[index])
        return self._vector.stepper.restart(over, features), rewards, over, infos

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self._vector, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self._vector, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kw: Any) -> list[Any]:
        raise NotImplementedError("the environments are one batch, without methods of their own")

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def close(self) -> None:
        self._vector.close()
