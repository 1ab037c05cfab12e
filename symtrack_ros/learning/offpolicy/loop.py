"""What every off-policy learner does: act, remember, and learn from what it remembers."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Array
from symtrack_ros.learning.offpolicy.replay import ReplayBuffer, Transitions

BLOCK = 200  # transitions whose randomness is drawn at once; drawn singly, it would cost the most

MOST_STEPS = 5_000_000  # the buffer holds them all, and numbers their frames in float32


class Schedule(NamedTuple):
    steps: int  # transitions in all, in whole blocks
    environments: int = 1  # stepped side by side; it divides `BLOCK`
    updates: int = 1  # of the agent, after each of their steps
    batch: int = 128
    warm_up: int = 1000  # transitions before the first update
    evaluate_every: int = 4000  # transitions, in whole blocks
    episodes: int = 10  # in each evaluation

    def check(self) -> None:
        if self.environments < 1 or BLOCK % self.environments:
            raise SymtrackError(f"the number flown at once must divide {BLOCK}")
        whole = not (self.steps % BLOCK or self.evaluate_every % BLOCK)
        if not (whole and self.warm_up < self.steps <= MOST_STEPS):
            raise SymtrackError(
                f"transitions must be a multiple of {BLOCK}, over the {self.warm_up} "
                f"that come before the first update, and at most {MOST_STEPS}"
            )


class Agent(Protocol):
    """Its state is a tree of arrays. `step` counts the transitions so far."""

    actions: int
    schedule: Schedule

    def begin(self, key: Array) -> Any: ...

    def draw(self, key: Array) -> tuple[Any, Any]:
        """The randomness of one `explore`, and of each of the updates after it."""

    def act(self, state: Any, observation: Array) -> Array:
        """(actions, environments), without exploration."""

    def explore(self, state: Any, observation: Array, drawn: Any, step: Array) -> Array: ...

    def update(self, state: Any, batch: Transitions, drawn: Any, step: Array) -> Any: ...


class Draws(NamedTuple):
    exploring: Any
    updating: Any
    sampling: Array


class Student(NamedTuple):
    """An agent's state, with all that it has seen."""

    state: Any
    replay: ReplayBuffer
    step: Array

    @staticmethod
    def new(agent: Agent, key: Array, features: int, tsda: bool) -> "Student":
        """The buffer holds the whole run, so it is twice as large with TSDA (appendix A.1)."""
        replay = ReplayBuffer.empty(agent.schedule.steps * (1 + tsda), features, agent.actions)
        return Student(agent.begin(key), replay, jnp.zeros((), jnp.int32))

    def taught(
        self,
        agent: Agent,
        rows: Array,
        kept: Array,
        draws: Draws,
        look_up: Callable[[Array], Array] = lambda observations: observations,
    ) -> "Student":
        """After one step of the environments, which gave `rows`, and the updates that follow it.

        `look_up` gives the observations that the buffer's entries stand for.
        """
        schedule, replay = agent.schedule, self.replay.added(rows, kept)
        step = self.step + schedule.environments

        def update(index: Array, state: Any) -> Any:
            batch = Transitions.of(replay.sample(draws.sampling[index]), agent.actions)
            batch = jax.lax.optimization_barrier(batch)  # or the products would transpose
            batch = batch._replace(
                observation=look_up(batch.observation), after=look_up(batch.after)
            )
            return agent.update(state, batch, entry(draws.updating, index), step)

        updates = jnp.where(step > schedule.warm_up, schedule.updates, 0)
        return Student(jax.lax.fori_loop(0, updates, update, self.state), replay, step)


def entry(tree: Any, index: Array) -> Any:
    return jax.tree.map(lambda array: array[index], tree)


def draw_block(agent: Agent, key: Array) -> Draws:
    """For each step of the environments in a block."""
    schedule, (first, second) = agent.schedule, jax.random.split(key)
    steps = BLOCK // schedule.environments
    sampling = jax.random.bits(first, (steps, schedule.updates, schedule.batch))
    exploring, updating = jax.vmap(agent.draw)(jax.random.split(second, steps))
    return Draws(exploring, updating, sampling)
