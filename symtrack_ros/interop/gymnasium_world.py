"""Any Gymnasium environment as a world for our off-policy learners."""

import functools
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Array
from symtrack_ros.learning.offpolicy.world import StepResult
from symtrack_ros.symmetry.reversal import Reversal

LONGEST = 10_000  # steps, so that an environment without a time limit can be evaluated


def _make(name: str) -> "gymnasium.Env[Any, Any]":
    try:
        return gymnasium.make(name)
    except (gymnasium.error.Error, ImportError, TypeError, ValueError) as error:
        raise SymtrackError(f"Gymnasium cannot make '{name:.60}': {error}") from None


def reward_threshold(name: str) -> float | None:
    """The return at which a registered environment counts as solved, if it has one."""
    return getattr(_make(name).spec, "reward_threshold", None)


def _decoder(space: Any) -> tuple[int, Callable[[Array], Any]]:
    """How many numbers within ±1 make an action, and the function that makes it."""
    if isinstance(space, spaces.Discrete):
        return int(space.n), lambda scores: int(space.start + np.argmax(scores))
    if not (isinstance(space, spaces.Box) and space.is_bounded() and space.dtype.kind == "f"):
        raise SymtrackError(f"actions must be Discrete, or a bounded Box of floats, not {space}")
    middle, half = (space.high + space.low) / 2, (space.high - space.low) / 2
    return half.size, lambda action: np.clip(
        middle + half * action.reshape(half.shape), space.low, space.high, dtype=space.dtype
    )


class GymnasiumWorld:
    """An image of bytes is observed as it is, and anything else is flattened.

    TSDA needs the `reversal` of that observation and of actions within ±1, and the `reward` of
    (observation, the environment's own action, next observation). To be measured it also needs
    `turn_back`, which negates the momenta inside the unwrapped environment.
    """

    def __init__(
        self,
        env: "str | gymnasium.Env[Any, Any]",
        reversal: Reversal | None = None,
        reward: Callable[[Array, Any, Array], float] | None = None,
        turn_back: Callable[[Any], None] | None = None,
    ) -> None:
        if bool(reversal) != bool(reward):
            raise SymtrackError("a reversal and a reward function come together, or not at all")
        self._env = _make(env) if isinstance(env, str) else env
        self._space = space = self._env.observation_space
        if not space.is_np_flattenable:
            raise SymtrackError(f"observations must have a fixed size, unlike {space}")
        self._images = space.dtype == np.uint8 and len(space.shape or ()) in (2, 3)
        self.actions, self._decode = _decoder(self._env.action_space)
        self.discrete = isinstance(self._env.action_space, spaces.Discrete)
        self.reversal, self._reward = reversal, reward
        self._state: Array = None
        self._age = 0  # steps
        self.turn_back: Callable[[], None] | None = None
        if turn_back:
            self.turn_back = functools.partial(self._turn_back, turn_back)

    def _turn_back(self, turn_back: Callable[[Any], None]) -> None:
        assert self.reversal
        turn_back(self._env.unwrapped)
        self._state = self.reversal.state(self._state)

    def _see(self, observation: Any) -> None:
        if self._images:
            self._state = np.atleast_3d(np.array(observation))
        else:
            self._state = np.array(spaces.flatten(self._space, observation), np.float32)

    def reset(self, seed: int) -> None:
        self._age = 0
        self._see(self._env.reset(seed=seed)[0])

    def step(self, action: Array, reverse: bool = False) -> StepResult:
        before, self._age = self._state, self._age + 1
        observation, reward, terminated, truncated, _ = self._env.step(self._decode(action))
        self._see(observation)
        step = StepResult(float(reward), bool(terminated), bool(truncated) or self._age >= LONGEST)
        if not (reverse and self.reversal and self._reward):
            return step
        start, action, end = self.reversal.transition(before, action, self._state)
        return step._replace(reversed_reward=self._reward(start, self._decode(action), end))

    def state(self) -> Array:
        return self._state

    observe = state

    def close(self) -> None:
        self._env.close()
