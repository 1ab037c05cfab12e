"""The tracking MDP as a problem for SAC, with the reverse of its transitions."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from symtrack_ros.control.lifted import Context
from symtrack_ros.geometry import Array, Scalars
from symtrack_ros.learning.batches import stack_rows
from symtrack_ros.learning.dense import Layers
from symtrack_ros.learning.mdp import export, flights
from symtrack_ros.learning.mdp.environment import Environment, Episode
from symtrack_ros.learning.mdp.task import Task
from symtrack_ros.learning.offpolicy.compiled import JaxProblem, Reversed
from symtrack_ros.learning.offpolicy.sac import SacState
from symtrack_ros.symmetry.reversal import RIGID
from symtrack_ros.vehicles import Vehicle
from symtrack_ros.vehicles.state import Reference

_SAME_COMMAND = 1e-4  # of an input's range


def flown_layers(state: SacState) -> Layers:
    """A tanh actor as a policy file's layers, for one seed or a batch of them.

    The means become one more hidden layer, whose tanh is SAC's squashing.
    """
    *hidden, last = state.actor.layers
    actions = last.shape[-2] // 2
    identity = np.eye(actions, actions + 1, dtype=np.float32)
    identity = np.broadcast_to(identity, (*last.shape[:-2], *identity.shape))
    return [*hidden, last[..., :actions, :], identity]


@dataclass(frozen=True)
class Tracking(JaxProblem):
    """Trains on the true state, as an observer's estimates cannot be run backwards.

    Evaluation has the task's noise and model error, and the observer that will fly.
    """

    task: Task
    reduction: str = "reduced"

    @functools.cached_property
    def flown(self) -> Environment:
        return Environment(self.task, self.reduction)

    @functools.cached_property
    def exact(self) -> Environment:
        return Environment(self.task._replace(noise=0.0, mismatch=0.0), self.reduction)

    @property
    def sizes(self) -> tuple[int, int]:
        return self.exact.features, self.exact.efforts

    def start(self, key: Array, count: int) -> Array:
        return self.exact.start(key, count, stagger=True)  # shorter episodes, so more starts

    def draw(self, key: Array, steps: int, count: int) -> Any:
        return self.exact.draw(key, steps, count)

    def observe(self, batch: Array) -> Array:
        return self.exact.observe(batch)

    def step(self, batch: Array, action: Array, drawn: Any) -> tuple[Array, Array]:
        return self.exact.advance(batch, action, drawn, batch)

    def _conjugate(self, motion: Episode, inputs: Episode, last: Episode) -> Episode:
        """`motion` going backwards, under the inputs that wait in `inputs`.

        What has yet to act belongs to the step ahead, whichever way time runs: the commands in
        transit, and a random reference's action. A planned reference's action, and the thrust of
        a lagging rotor, belong to their instant. A curve is mirrored about the middle of the step
        that ends at `last`.
        """
        task, vehicle = self.task, self.task.vehicle
        in_transit = len(Vehicle.settled(vehicle, (), vehicle.period))
        pending = *inputs.memory.pending[:in_transit], *motion.memory.pending[in_transit:]
        wanted = (inputs if task.references == "random" else motion).reference.action
        memory = motion.memory._replace(
            state=RIGID.state(motion.state), pending=tuple(map(RIGID.action, pending))
        )
        return Episode(
            0.0,
            inputs.age,
            memory,
            Reference(RIGID.state(motion.reference.state), RIGID.action(wanted)),
            tuple(curve.mirrored((last.age - 0.5) * vehicle.period) for curve in motion.curve),
            (),
        )

    def _context(self, episode: Episode) -> Context:
        return self.exact.loop.observe(episode.memory, episode.reference)[2]

    def _effort(self, context: Context, command: Scalars) -> Array:
        """What lifts to `command`. Where h involves the reference, it is not the forward effort."""
        loop = self.exact.loop
        reduced = jnp.stack(loop.reduction.reduce_action(context.state, context.reference, command))
        excess = reduced - np.c_[loop.tuning.output_center]
        return jnp.asarray(np.linalg.inv(loop.tuning.output_matrix)) @ excess

    def reverse(self, before: Array, action: Array, after: Array) -> Reversed:
        loop, (first, last) = self.exact.loop, map(self.exact.episodes, (before, after))
        command = RIGID.action(loop.lift(self._context(first), jnp.unstack(action)))
        start, end = self._conjugate(last, first, last), self._conjugate(first, last, last)
        context = self._context(start)
        effort = self._effort(context, command)
        # The governor would not allow every command backwards that it allowed forwards.
        refused = jnp.stack(loop.lift(context, jnp.unstack(effort))) - jnp.stack(command)
        ranges = np.c_[np.ptp(self.task.vehicle.action_range(), axis=0)]
        kept = jnp.all(jnp.abs(refused) < _SAME_COMMAND * ranges, axis=0)
        reward = self.task.costs.reward(start.state, start.reference, command)
        return Reversed(stack_rows(start, reward), effort, reward, stack_rows(end, reward), kept)

    def mean_return(self, law: Callable[[Array], Array], episodes: int) -> Array:
        unseen = flights.evaluation_environment(self.flown)
        flown = flights.fly(unseen, lambda batch: law(unseen.observe(batch)), episodes)
        return flown.rewards.sum(axis=0).mean()

    def policy_file(self, state: SacState, training: dict[str, Any]) -> bytes:
        info = export.describe(self.flown, training | {"references": self.task.references}, {})
        return export.encode(flown_layers(jax.device_get(state)), info)
