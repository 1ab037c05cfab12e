"""The tracking MDPs as Gymnasium environments. Importing this module registers them."""

import functools
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from symtrack_ros.control.lifted import LARGEST_INPUT
from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Array
from symtrack_ros.learning.mdp.environment import Environment
from symtrack_ros.learning.mdp.paper import TASKS, find_task
from symtrack_ros.learning.mdp.stepper import Stepper
from symtrack_ros.learning.mdp.task import References, default_task
from symtrack_ros.vehicles import Vehicle
from symtrack_ros.vehicles.description import load_vehicle


def _stepper(
    count: int,
    task: str = "",
    vehicle: str | Path | Vehicle = "",
    reduction: str = "reduced",
    references: References | None = None,
    render_mode: None = None,
) -> Stepper:
    if bool(task) == bool(vehicle):
        raise SymtrackError("symtrack/Tracking-v0 needs a vehicle, and the paper's tasks take none")
    if task:
        return Stepper(find_task(task, references), reduction, count)
    vehicle = vehicle if isinstance(vehicle, Vehicle) else load_vehicle(vehicle)
    return Stepper(default_task(vehicle, references or "planned"), reduction, count)


def _spaces(environment: Environment) -> tuple[gymnasium.spaces.Box, gymnasium.spaces.Box]:
    return (
        gymnasium.spaces.Box(-LARGEST_INPUT, LARGEST_INPUT, (environment.features,)),
        gymnasium.spaces.Box(-1.0, 1.0, (environment.efforts,)),
    )


class TrackingEnv(gymnasium.Env[Array, Array]):
    """It observes p(s), scaled, and takes the reduced action, scaled to ±1.

    An episode terminates when the vehicle is lost, and is otherwise truncated.
    """

    def __init__(self, **options: Any) -> None:
        self._stepper = _stepper(1, **options)
        self.environment = self._stepper.environment
        self.observation_space, self.action_space = _spaces(self.environment)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        return self._stepper.reset(self.np_random)[0], {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        features, rewards, lost, truncated, errors = self._stepper.step(np.asarray(action)[None])
        info = {"position_error": float(errors[0])}
        return features[0], float(rewards[0]), bool(lost[0]), bool(truncated[0]), info


class TrackingVectorEnv(VectorEnv[Array, Array, Array]):
    """Every vehicle in one compiled step. The step after an episode's last starts the next."""

    def __init__(self, num_envs: int, **options: Any) -> None:
        self.stepper = _stepper(num_envs, **options)
        self.environment, self.num_envs = self.stepper.environment, num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space, self.single_action_space = _spaces(self.environment)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._over = np.zeros(num_envs, bool)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._over = np.zeros(self.num_envs, bool)
        return self.stepper.reset(self.np_random), {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        features, rewards, lost, truncated, errors = self.stepper.step(actions)
        features, stepped = self.stepper.restart(self._over, features), ~self._over
        lost, truncated = lost & stepped, truncated & stepped
        self._over = lost | truncated
        info = {"position_error": errors, "_position_error": stepped}
        return features, rewards, lost, truncated, info


_register = functools.partial(
    gymnasium.register,
    entry_point=f"{__name__}:TrackingEnv",
    vector_entry_point=f"{__name__}:TrackingVectorEnv",
)
_register("symtrack/Tracking-v0")
for _task in TASKS:
    _register(f"symtrack/{_task.title()}-v0", kwargs={"task": _task})
