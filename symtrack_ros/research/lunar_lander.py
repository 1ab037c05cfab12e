"""Gymnasium's Lunar Lander, with continuous actions, and what it takes to run it backwards."""

from typing import Any

import gymnasium
import numpy as np

from symtrack_ros.errors import require_modules
from symtrack_ros.geometry import Array
from symtrack_ros.interop.gymnasium_world import GymnasiumWorld
from symtrack_ros.symmetry.reversal import negating


def _potential(observation: Array) -> float:
    x, y, along, up, tilt, _, left, right = observation.tolist()
    return 10 * (left + right) - 100 * (np.hypot(x, y) + np.hypot(along, up) + abs(tilt))


def reward(before: Array, action: Array, after: Array) -> float:
    """Of a step that does not end the episode: the gain in a potential, less the fuel."""
    main, side = action[0], abs(action[1])
    fuel = 0.15 * (1 + main) * (main > 0) + 0.03 * side * (side > 0.5)
    return float(_potential(after) - _potential(before) - fuel)


def _turn_back(env: Any) -> None:
    for body in env.lander, *env.legs:
        body.linearVelocity, body.angularVelocity = -body.linearVelocity, -body.angularVelocity


def lunar_lander() -> GymnasiumWorld:
    require_modules("Box2D", "pygame", extra="control")
    env = gymnasium.make("LunarLanderContinuous-v3")
    return GymnasiumWorld(env, negating(8, [2, 3, 5]), reward, _turn_back)
