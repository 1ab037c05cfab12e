"""Off-policy agents that use a finite group: in the network, or on the replayed transitions."""

from typing import Any

import jax
import jax.numpy as jnp

from symtrack_ros.geometry import Array
from symtrack_ros.learning.dense import Layers
from symtrack_ros.learning.offpolicy.dqn import Dqn, DqnSettings, DqnState
from symtrack_ros.learning.offpolicy.loop import Agent, Schedule
from symtrack_ros.learning.offpolicy.replay import Transitions

Maps = tuple[Array, Array]  # L and K of each element; they are in the state, so runs share code


class EquivariantDqn(Dqn):
    """Q is a mean over the group, so Q(L s, K a) = Q(s, a) exactly."""

    def __init__(
        self, features: int, actions: int, schedule: Schedule, settings: DqnSettings, maps: Maps
    ) -> None:
        super().__init__(features, actions, schedule, settings)
        self._maps = maps

    def begin(self, key: Array) -> DqnState:
        return super().begin(key)._replace(more=tuple(map(jnp.float32, self._maps)))

    def values(self, state: DqnState, layers: Layers, observation: Array) -> Array:
        state_maps, action_maps = state.more
        images = jnp.einsum("gij,js->igs", state_maps, observation)
        values = super().values(state, layers, images.reshape(self.features, -1))
        values = values.reshape(self.actions, len(state_maps), -1)
        return jnp.einsum("gij,igs->js", action_maps, values) / len(state_maps)


class Augmented:
    """Any agent. Each transition that it replays is moved by a random element."""

    def __init__(self, agent: Agent, maps: Maps) -> None:
        self._agent, self._maps = agent, maps
        self.actions, self.schedule = agent.actions, agent.schedule

    def begin(self, key: Array) -> tuple[Any, Maps]:
        state_maps, action_maps = map(jnp.float32, self._maps)
        return self._agent.begin(key), (state_maps, action_maps)

    def draw(self, key: Array) -> tuple[Any, Any]:
        exploring, updating = self._agent.draw(key)
        shape = self.schedule.updates, self.schedule.batch
        chosen = jax.random.randint(jax.random.fold_in(key, 7), shape, 0, len(self._maps[0]))
        return exploring, (updating, chosen)

    def act(self, state: Any, observation: Array) -> Array:
        return self._agent.act(state[0], observation)

    def explore(self, state: Any, observation: Array, drawn: Any, step: Array) -> Array:
        return self._agent.explore(state[0], observation, drawn, step)

    def update(self, state: Any, batch: Transitions, drawn: Any, step: Array) -> Any:
        (own, (state_maps, action_maps)), (drawn, chosen) = state, drawn

        def moved(maps: Array, vectors: Array) -> Array:
            return jnp.einsum("sij,js->is", maps[chosen], vectors)

        batch = batch._replace(
            observation=moved(state_maps, batch.observation),
            action=moved(action_maps, batch.action),
            after=moved(state_maps, batch.after),
        )
        return self._agent.update(own, batch, drawn, step), state[1]
