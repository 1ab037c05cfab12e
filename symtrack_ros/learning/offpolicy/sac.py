"""Soft actor-critic (Haarnoja et al., 2018), with twin critics and a learned temperature."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from symtrack_ros.geometry import Array
from symtrack_ros.learning.dense import Layers, forward, random_layers, relu
from symtrack_ros.learning.offpolicy.adam import Adam, blend
from symtrack_ros.learning.offpolicy.loop import Schedule
from symtrack_ros.learning.offpolicy.replay import Transitions
from symtrack_ros.learning.offpolicy.sight import Sight, Weights


class SacSettings(NamedTuple):
    """The defaults are those of the time-reversal paper's appendix, and its authors' network."""

    hidden: tuple[int, ...] = (1024, 1024)
    discount: float = 0.99
    rate: float = 1e-3  # of the actor, the critic and the autoencoder
    target_rate: float = 0.01
    encoder_target_rate: float = 0.05
    log_deviation: tuple[float, float] = (-10.0, 2.0)
    temperature: float = 0.1  # at first
    temperature_rate: float = 1e-4
    temperature_mean_decay: float = 0.5  # Adam's β₁
    entropy: float = -1.0  # the aim, per entry of an action
    reward_scale: float = 1.0
    largest_error: float | None = None  # beyond this the critics' loss is linear (Huber's)
    anneal: bool = False  # `rate` falls linearly to zero
    tanh_actor: bool = False  # as a policy file has it; otherwise its units are ReLU too


class Actor(NamedTuple):
    head: Weights
    layers: Layers  # to the means, then the deviations


class Critic(NamedTuple):
    trunk: Weights
    head: Weights
    twins: tuple[Layers, Layers]


class SacState(NamedTuple):
    actor: Actor
    critic: Critic
    target: Critic
    log_temperature: Array
    decoder: Weights
    optimisers: tuple[Adam, ...]  # of the actor, critic, temperature and autoencoder


def _huber(error: Array, bound: float | None) -> Array:
    if bound is None:
        return error**2
    within = jax.lax.stop_gradient(jnp.clip(error, -bound, bound))
    return within * (2 * error - within)


class Sac:
    """Actions are within ±1."""

    def __init__(
        self, sight: Sight, actions: int, schedule: Schedule, settings: SacSettings
    ) -> None:
        schedule.check()
        self.sight, self.actions, self.schedule, self.settings = sight, actions, schedule, settings

    def begin(self, key: Array) -> SacState:
        sight, hidden, keys = self.sight, self.settings.hidden, jax.random.split(key, 7)
        layers = random_layers(keys[0], (sight.features, *hidden, 2 * self.actions), 0.1)
        actor = Actor(sight.new_head(keys[1]), layers)
        first, second = (
            random_layers(key, (sight.features + self.actions, *hidden, 1), 1.0)
            for key in keys[2:4]
        )
        critic = Critic(sight.new_trunk(keys[4]), sight.new_head(keys[5]), (first, second))
        log_temperature = jnp.log(jnp.float32(self.settings.temperature))
        decoder = sight.new_decoder(keys[6])
        trained = actor, critic, log_temperature, (critic.trunk, critic.head, decoder)
        target = jax.tree.map(jnp.copy, critic)
        return SacState(actor, critic, target, log_temperature, decoder, (*map(Adam.of, trained),))

    def draw(self, key: Array) -> tuple[Array, Array]:
        schedule, (first, second) = self.schedule, jax.random.split(key)
        return (
            jax.random.normal(first, (self.actions, schedule.environments)),
            jax.random.normal(second, (schedule.updates, 2, self.actions, schedule.batch)),
        )

    def sample(self, actor: Actor, hidden: Array, noise: Array) -> tuple[Array, Array]:
        """Actions, and the logarithms of their densities."""
        unit = jnp.tanh if self.settings.tanh_actor else relu
        mean, width = jnp.split(forward(actor.layers, self.sight.head(actor.head, hidden), unit), 2)
        low, high = self.settings.log_deviation
        log_deviation = low + 0.5 * (high - low) * (jnp.tanh(width) + 1.0)
        free = mean + jnp.exp(log_deviation) * noise
        log_slope = 2.0 * (math.log(2.0) - free - jax.nn.softplus(-2.0 * free))  # of tanh
        terms = 0.5 * noise**2 + 0.5 * math.log(2 * math.pi) + log_deviation + log_slope
        return jnp.tanh(free), -terms.sum(axis=0)

    def values(self, critic: Critic, hidden: Array, action: Array) -> list[Array]:
        inputs = jnp.concatenate([self.sight.head(critic.head, hidden), action])
        return [forward(layers, inputs, relu)[0] for layers in critic.twins]

    def act(self, state: SacState, observation: Array, noise: Array = 0.0) -> Array:
        return self.sample(state.actor, self.sight.trunk(state.critic.trunk, observation), noise)[0]

    def explore(self, state: SacState, observation: Array, drawn: Array, step: Array) -> Array:
        uniform = jax.lax.erf(drawn * math.sqrt(0.5))
        return jnp.where(step < self.schedule.warm_up, uniform, self.act(state, observation, drawn))

    def goals(self, state: SacState, batch: Transitions, noise: Array) -> Array:
        """What the critics should give for each transition."""
        settings, trunk = self.settings, self.sight.trunk
        action, log_density = self.sample(
            state.actor, trunk(state.critic.trunk, batch.after), noise
        )
        values = self.values(state.target, trunk(state.target.trunk, batch.after), action)
        ahead = jnp.minimum(*values) - jnp.exp(state.log_temperature) * log_density
        return settings.reward_scale * batch.reward + settings.discount * batch.continues * ahead

    def update(self, state: SacState, batch: Transitions, drawn: Array, step: Array) -> SacState:
        settings, sight = self.settings, self.sight
        for_actor, for_critic, for_temperature, for_autoencoder = state.optimisers
        rate = settings.rate * (1.0 - settings.anneal * step / self.schedule.steps)
        temperature, goals = jnp.exp(state.log_temperature), self.goals(state, batch, drawn[0])

        def misjudgement(critic: Critic) -> tuple[Array, Array]:
            hidden = sight.trunk(critic.trunk, batch.observation)
            errors = [value - goals for value in self.values(critic, hidden, batch.action)]
            return sum(jnp.mean(_huber(each, settings.largest_error)) for each in errors), hidden

        gradients, hidden = jax.grad(misjudgement, has_aux=True)(state.critic)
        critic, for_critic = for_critic.descend(state.critic, gradients, rate)

        def regret(actor: Actor) -> tuple[Array, Array]:
            action, log_density = self.sample(actor, hidden, drawn[1])
            value = jnp.minimum(*self.values(critic, hidden, action))
            return jnp.mean(temperature * log_density - value), -log_density.mean()

        gradients, entropy = jax.grad(regret, has_aux=True)(state.actor)
        actor, for_actor = for_actor.descend(state.actor, gradients, rate)
        log_temperature, for_temperature = for_temperature.descend(
            state.log_temperature,
            temperature * (entropy - settings.entropy * self.actions),
            settings.temperature_rate,
            settings.temperature_mean_decay,
        )

        coder: Any = critic.trunk, critic.head, state.decoder
        gradients = jax.grad(sight.misfit, (0, 1, 2))(*coder, batch.observation)
        (trunk, head, decoder), for_autoencoder = for_autoencoder.descend(coder, gradients, rate)
        critic = Critic(trunk, head, critic.twins)
        shares = settings.encoder_target_rate, settings.encoder_target_rate, settings.target_rate
        target = Critic._make(map(blend, state.target, critic, shares))
        optimisers = for_actor, for_critic, for_temperature, for_autoencoder
        return SacState(actor, critic, target, log_temperature, decoder, optimisers)
