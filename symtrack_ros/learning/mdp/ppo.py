"""Proximal policy optimisation (Schulman et al., 2017), compiled from rollout to update.

Errors span metres to millimetres, and the advantages of the large ones would drown out the rest.
So the critic also predicts each state's usual advantage, and samples are weighted by its inverse.
The weight depends on the state alone, so the best action in a state stays the best.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symtrack_ros.geometry import Array
from symtrack_ros.learning.batches import is_lost, is_over
from symtrack_ros.learning.dense import Layers, forward, random_layers
from symtrack_ros.learning.mdp.descent import Descent
from symtrack_ros.learning.mdp.environment import Environment
from symtrack_ros.learning.settings import DEFAULT_SIZES

_FIRST_LOG_SPREAD = -3.0  # about the size of an untrained critic's errors
_SPREAD_LOSS = 0.02  # its weight beside the value's


class PpoSettings(NamedTuple):
    steps: int = DEFAULT_SIZES["ppo"].steps  # rollouts, each followed by its update
    vehicles: int = DEFAULT_SIZES["ppo"].vehicles
    hidden: tuple[int, ...] = DEFAULT_SIZES["ppo"].hidden
    horizon: int = 32  # steps of each vehicle in a rollout
    epochs: int = 2
    minibatches: int = 8
    actor_rate: float = 1.5e-3  # learning rates fall linearly to zero
    critic_rate: float = 3e-3
    weight_decay: tuple[float, float] = (0.05, 0.01)  # of the actor and of the critic
    lookahead: float = 2.5  # 1 / (1 − γ), in the task's response times
    trace: float = 0.5  # 1 / (1 − λ), likewise
    clip: float = 0.2
    exploration: float = 0.5  # the efforts' first standard deviation
    levelling: float = 0.8  # the power of the inverse advantage that weights a sample


class PpoProgress(NamedTuple):
    policy: Descent  # the actor's layers, then a row of the efforts' log deviations
    critic: Descent
    batch: Array


class RolloutBatch(NamedTuple):
    features: Array
    effort: Array
    log_density: Array
    advantage: Array  # weighted and normalised
    target: Array
    surprise: Array  # the size of the plain advantage
    weight: Array  # 0 for the step that only replaces an episode that is over


def _log_density(deviations: Array, log_deviation: Array) -> Array:
    """Of a diagonal normal, less a constant."""
    return -0.5 * jnp.sum(deviations**2, axis=-2) - log_deviation.sum()


def _judge(critic: Layers, features: Array) -> tuple[Array, Array]:
    """The value, as a reward per step, and the logarithm of the advantage's usual size."""
    value, log_spread = forward(critic, features)
    return value, log_spread + _FIRST_LOG_SPREAD


def shuffles(key: Array, size: int, count: int) -> Array:
    """`count` orders of `size` samples, each by a random stride. Sorting would take far longer."""
    strides = np.arange(1, min(size, 2**32 // size - 1) + 1, dtype=np.uint32)
    first, second = jax.random.split(key)
    stride = jax.random.choice(first, strides[np.gcd(strides, size) == 1], (count, 1))
    offset = jax.random.randint(second, (count, 1), 0, size, jnp.uint32)
    return (offset + stride * jnp.arange(size, dtype=jnp.uint32)) % size


def advantages(
    rewards: Array, values: Array, valid: Array, lost: Array, discount: float, trace_decay: float
) -> Array:
    """Generalised advantage estimates (steps, vehicles). `values` has one step more.

    An episode's last state follows its last step, and is not `valid`. The trace stops there. The
    step bootstraps from that state's value, unless the step `lost` the vehicle.
    """

    def back(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        now = jnp.where(step[1], step[0] + discount * trace_decay * later, 0.0)
        return now, now

    surprises = rewards + discount * jnp.where(lost, 0.0, values[1:]) - values[:-1]
    return jax.lax.scan(back, jnp.zeros_like(values[0]), (surprises, valid), reverse=True)[1]


class Ppo:
    name = "ppo"

    def __init__(self, environment: Environment, settings: PpoSettings) -> None:
        self.environment, self.settings = environment, settings
        self.samples = settings.horizon * settings.vehicles
        share = environment.task.vehicle.period / environment.task.response_time
        self.discount = 1.0 - share / settings.lookahead
        self.trace_decay = 1.0 - share / settings.trace

    def begin(self, key: Array) -> PpoProgress:
        environment, settings, keys = self.environment, self.settings, jax.random.split(key, 3)
        sizes = environment.features, *settings.hidden
        actor = random_layers(keys[0], (*sizes, environment.efforts), 0.01)
        log_deviation = jnp.log(settings.exploration) * jnp.ones((1, environment.efforts))
        return PpoProgress(
            Descent.of([*actor, log_deviation]),
            Descent.of(random_layers(keys[1], (*sizes, 2), 0.1)),
            environment.start(keys[2], settings.vehicles, stagger=True),
        )

    def actor(self, progress: PpoProgress) -> Layers:
        return progress.policy.matrices[:-1]

    def roll_out(self, progress: PpoProgress, key: Array) -> tuple[Array, RolloutBatch, Array]:
        """The batch afterwards, the samples along their first axis, and their mean reward."""
        environment, settings, keys = self.environment, self.settings, jax.random.split(key, 3)
        (*actor, log_deviation), critic = progress.policy.matrices, progress.critic.matrices
        shape = settings.horizon, settings.vehicles
        fresh = environment.start(keys[0], settings.vehicles)
        deviations = jax.random.normal(keys[1], (shape[0], environment.efforts, shape[1]))

        def step(batch: Array, drawn: tuple[Array, Any]) -> tuple[Array, tuple[Array, ...]]:
            features = environment.observe(batch)
            effort = forward(actor, features) + jnp.exp(log_deviation.T) * drawn[0]
            after, reward = environment.advance(batch, effort, drawn[1], fresh)
            return after, (features, effort, reward, ~is_over(batch), is_lost(after))

        drawn = deviations, environment.draw(keys[2], *shape)
        batch, (features, effort, rewards, valid, lost) = jax.lax.scan(step, progress.batch, drawn)
        seen = jnp.concatenate([features, environment.observe(batch)[None]])
        judged = _judge(critic, seen.swapaxes(0, 1).reshape(environment.features, -1))
        values, log_spread = (each.reshape(-1, settings.vehicles) for each in judged)
        scaled = (1.0 - self.discount) * rewards
        plain = advantages(scaled, values, valid, lost, self.discount, self.trace_decay)
        weight = jnp.exp(-settings.levelling * log_spread[:-1]) * valid
        weight /= weight.mean()
        advantage = (plain - jnp.mean(plain * weight)) * weight
        samples = RolloutBatch(
            features,
            effort,
            _log_density(deviations, log_deviation),
            advantage / (advantage.std() + 1e-12),
            values[:-1] + plain,
            jnp.abs(plain) + 1e-5,
            weight,
        )
        rows = jax.tree.map(
            lambda x: jnp.moveaxis(x, -1, 1).reshape(self.samples, *x.shape[1:-1]), samples
        )
        return batch, rows, rewards.sum() / valid.sum()

    def loss(self, policy: list[Array], critic: Layers, samples: RolloutBatch) -> Array:
        (*actor, log_deviation), clip = policy, self.settings.clip
        deviations = (samples.effort - forward(actor, samples.features)) * jnp.exp(-log_deviation.T)
        change = _log_density(deviations, log_deviation) - samples.log_density
        ratio = jnp.exp(jnp.minimum(change, 5.0))
        gain = jnp.minimum(
            ratio * samples.advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * samples.advantage
        )
        value, log_spread = _judge(critic, samples.features)
        usual = jnp.mean(samples.surprise * samples.weight)
        misfit = (value - samples.target) ** 2 * samples.weight / usual
        misjudged = (log_spread - jnp.log(samples.surprise)) ** 2 * (samples.weight > 0)
        return jnp.mean(0.5 * (misfit + _SPREAD_LOSS * misjudged) - gain)

    def learn(self, progress: PpoProgress, key: Array) -> tuple[PpoProgress, Array]:
        settings, (first, second) = self.settings, jax.random.split(key)
        batch, samples, reward = self.roll_out(progress, first)
        order = shuffles(second, self.samples, settings.epochs)
        minibatches = order.reshape(settings.epochs * settings.minibatches, -1)

        def descend(both: tuple[Descent, Descent], chosen: Array) -> tuple[Any, None]:
            minibatch = jax.tree.map(lambda x: x[chosen].T, samples)
            minibatch = jax.lax.optimization_barrier(minibatch)  # or the products would transpose
            gradients = jax.grad(self.loss, (0, 1))(both[0].matrices, both[1].matrices, minibatch)
            left = 1.0 - both[0].step / (settings.steps * len(minibatches))
            # The narrower the policy, the smaller the change of its mean that the samples support.
            narrowing = jnp.exp(both[0].matrices[-1].mean()) / settings.exploration
            rates = settings.actor_rate * narrowing, settings.critic_rate
            return tuple(
                each.descend(gradient, rate * left, decay)
                for each, gradient, rate, decay in zip(
                    both, gradients, rates, settings.weight_decay, strict=True
                )
            ), None

        (policy, critic), _ = jax.lax.scan(descend, progress[:2], minibatches)
        return PpoProgress(policy.refreshed(), critic.refreshed(), batch), reward
