"""Barto, Sutton and Anderson's cart and pole, with the constants of Gymnasium's CartPole-v1."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp

from symtrack_ros.geometry import Array
from symtrack_ros.learning.batches import LOST, TRUNCATED
from symtrack_ros.learning.offpolicy.compiled import JaxProblem

CART, POLE, HALF_LENGTH = 1.0, 0.1, 0.5  # kg, kg, m
GRAVITY, FORCE, PERIOD = 9.8, 10.0, 0.02  # m/s², N, s
FARTHEST, STEEPEST, STEPS = 2.4, math.radians(12), 500  # m, rad
SOLVED = 475.0


@dataclasses.dataclass(frozen=True)
class CartPole(JaxProblem):
    """After the ending and the age, a batch has the place, its rate, the angle and its rate."""

    episode_steps = STEPS

    @property
    def sizes(self) -> tuple[int, int]:
        return 4, 2

    def start(self, key: Array, count: int) -> Array:
        return jnp.pad(
            jax.random.uniform(key, (4, count), minval=-0.05, maxval=0.05), ((2, 0), (0, 0))
        )

    def observe(self, batch: Array) -> Array:
        return batch[2:]

    def step(self, batch: Array, action: Array, drawn: Any = ()) -> tuple[Array, Array]:
        _, age, place, speed, angle, rate = batch
        sin, cos, share = jnp.sin(angle), jnp.cos(angle), POLE / (CART + POLE)
        push = FORCE * (action[1] - action[0]) / (CART + POLE) + share * HALF_LENGTH * rate**2 * sin
        turning = (GRAVITY * sin - cos * push) / (HALF_LENGTH * (4 / 3 - share * cos**2))
        slopes = speed, push - share * HALF_LENGTH * turning * cos, rate, turning
        after = batch[2:] + PERIOD * jnp.stack(slopes)
        lost = (jnp.abs(after[0]) > FARTHEST) | (jnp.abs(after[2]) > STEEPEST)
        ending = jnp.where(lost, LOST, TRUNCATED * (age + 1 >= STEPS))
        return jnp.concatenate([jnp.stack([ending, age + 1]), after]), jnp.ones_like(place)
