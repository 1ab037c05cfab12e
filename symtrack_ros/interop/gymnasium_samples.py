"""Transitions of any Gymnasium environment under random actions, for discovering its symmetry."""

from typing import Any

import gymnasium
import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.interop.gymnasium_world import GymnasiumWorld
from symtrack_ros.symmetry.discovery.model import Samples
from symtrack_ros.symmetry.discovery.search import MOST_STATES


def gymnasium_samples(env: "str | gymnasium.Env[Any, Any]", count: int, seed: int = 0) -> Samples:
    world, rng, rows = GymnasiumWorld(env), np.random.default_rng(seed), []
    world.reset(int(rng.integers(2**31)))
    if world.state().ndim > 1 or world.state().size > MOST_STATES:
        raise SymtrackError(f"discovery takes observations of at most {MOST_STATES} numbers")
    actions = rng.uniform(-1, 1, (count, world.actions))
    if world.discrete:
        actions = np.eye(world.actions)[actions.argmax(axis=1)]
    for action in actions:
        before, step = world.state(), world.step(action)
        rows.append((before, step.reward, world.state(), step.terminated))
        if step.over:
            world.reset(int(rng.integers(2**31)))
    state, reward, after, terminal = (np.array(each, float) for each in zip(*rows, strict=True))
    return Samples(state, actions, reward, after, terminal, world.discrete)
