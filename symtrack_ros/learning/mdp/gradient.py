"""Learning by the gradient of the reward through the dynamics, a window of time per step."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from symtrack_ros.geometry import Array
from symtrack_ros.learning.batches import is_over
from symtrack_ros.learning.dense import Layers, forward, random_layers
from symtrack_ros.learning.mdp.descent import Descent
from symtrack_ros.learning.mdp.environment import Environment


class GradientSettings(NamedTuple):
    steps: int  # windows, each carrying on from the last
    vehicles: int
    hidden: tuple[int, ...]
    window: float = 2.0  # in the task's response times
    rate: float = 5e-3  # the learning rate falls linearly to zero
    weight_decay: float = 0.01
    floor: float = 0.1  # the cost per step above which only its logarithm counts


class GradientProgress(NamedTuple):
    policy: Descent
    batch: Array


class Gradient:
    name = "gradient"

    def __init__(self, environment: Environment, settings: GradientSettings) -> None:
        self.environment, self.settings, task = environment, settings, environment.task
        self._horizon = round(settings.window * task.response_time * task.vehicle.control_rate)
        self.samples = self._horizon * settings.vehicles

    def begin(self, key: Array) -> GradientProgress:
        environment, settings, keys = self.environment, self.settings, jax.random.split(key)
        sizes = environment.features, *settings.hidden, environment.efforts
        batch = environment.start(keys[1], settings.vehicles, stagger=True)
        return GradientProgress(Descent.of(random_layers(keys[0], sizes, 0.01)), batch)

    def actor(self, progress: GradientProgress) -> Layers:
        return progress.policy.matrices

    def learn(self, progress: GradientProgress, key: Array) -> tuple[GradientProgress, Array]:
        environment, settings, (policy, batch) = self.environment, self.settings, progress
        first, second = jax.random.split(key)
        # Episodes end only between windows, so that losing a vehicle never looks like a gain.
        batch = jnp.where(is_over(batch), environment.start(first, settings.vehicles), batch)
        draws = environment.draw(second, self._horizon, settings.vehicles)

        def cost(actor: Layers) -> tuple[Array, tuple[Array, Array]]:
            # Recomputing a step on the way back is faster than storing its intermediate values.
            @functools.partial(jax.checkpoint, prevent_cse=False)
            def step(batch: Array, drawn: Any) -> tuple[Array, Array]:
                return environment.step(batch, forward(actor, environment.observe(batch)), drawn)

            after, rewards = jax.lax.scan(step, batch, draws)
            shortfall = 1.0 - rewards.mean(axis=0)
            return jnp.log1p(shortfall / settings.floor).mean(), (after, rewards.mean())

        gradients, (after, reward) = jax.grad(cost, has_aux=True)(policy.matrices)
        rate = settings.rate * (1.0 - policy.step / settings.steps)
        policy = policy.descend(gradients, rate, settings.weight_decay)
        return GradientProgress(policy.refreshed(), after), reward
