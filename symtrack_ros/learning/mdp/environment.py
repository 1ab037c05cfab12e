"""The tracking MDP (Definition 7) for a batch of vehicles, as pure JAX functions.

Randomness is drawn apart from the step, so that a compiled loop can draw a whole rollout's at once.
"""

from typing import NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np

from symtrack_ros.control.lifted import Context, LiftedMemory
from symtrack_ros.control.step import act, sense
from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import IDENTITY, ZERO, Array, Quaternion, Scalar, Scalars, Vec3
from symtrack_ros.geometry.layout import flatten, unflatten
from symtrack_ros.learning.batches import (
    LOST,
    TRUNCATED,
    is_lost,
    is_over,
    stack_rows,
    unstack_rows,
)
from symtrack_ros.learning.mdp.references import Sinusoids, along_curve, draw_curve, draw_start
from symtrack_ros.learning.mdp.task import References, Task
from symtrack_ros.learning.mdp.tuning import lifted_loop
from symtrack_ros.symmetry.catalog import find_reduction
from symtrack_ros.vehicles.costs import Errors
from symtrack_ros.vehicles.plant import TYPICAL_NOISE, measure
from symtrack_ros.vehicles.state import REST, Reference, State

LOST_FOR = 5.0  # response times for which a lost vehicle is charged its last cost


class Episode(NamedTuple):
    over: Scalar  # 0, or how it has ended
    age: Scalar  # steps
    memory: LiftedMemory  # the controller's. In an exact task it holds the true state
    reference: Reference
    curve: tuple[Sinusoids, ...]  # one, if references are planned
    truth: tuple[tuple[State, Scalars], ...]  # unless exact: the state, and each input's strength

    @property
    def state(self) -> State:
        return self.truth[0][0] if self.truth else self.memory.state


class Environment:
    def __init__(self, task: Task, reduction: str = "reduced") -> None:
        if task.references not in get_args(References):
            raise SymtrackError(f"references are random or planned, not {task.references!r:.60}")
        self.task, self.reduction = task, reduction
        self.loop = lifted_loop(task, find_reduction(task.vehicle, reduction))
        self.features, self.efforts = len(self.loop.tuning.input_scale), len(task.action_spread)
        self._random = task.references == "random"
        # The rows of an effort, and of a step's two draws.
        self.widths = self.efforts, self.efforts * self._random, 12 * (not task.exact)
        reference = Reference(REST, task.vehicle.rest_action())
        curve = () if self._random else (Sinusoids(*[ZERO] * len(Sinusoids._fields)),)
        truth = () if task.exact else ((REST, reference.action),)
        self._example = Episode(0.0, 0.0, self._begin(REST, reference), reference, curve, truth)

    def _begin(self, state: State, reference: Reference) -> LiftedMemory:
        memory = self.loop.begin(state, reference)
        return memory._replace(covariances=()) if self.task.exact else memory

    def episodes(self, batch: Array) -> Episode:
        return unstack_rows(self._example, batch)

    def start(self, key: Array, count: int, stagger: bool = False) -> Array:
        """New episodes. Staggered ones end at different times, as they would later in training."""
        task, vehicle, keys = self.task, self.task.vehicle, jax.random.split(key, 4)
        curve: tuple[Sinusoids, ...] = ()
        if self._random:
            goal = draw_start(keys[0], count, task.reference_start, vehicle)
            reference = Reference(goal, vehicle.rest_action())
        else:
            curve = (draw_curve(keys[0], count, task.curves, vehicle),)
            reference = along_curve(vehicle, curve[0], 0.0, IDENTITY)
        state = draw_start(keys[1], count, task.start, vehicle)
        state = reference.state.offset_by(state) if task.start.relative else state
        exponents = jax.random.uniform(keys[2], (self.efforts, count), minval=-1.0)
        truth = () if task.exact else ((state, list((1.0 + task.mismatch) ** exponents)),)
        age = jax.random.randint(keys[3], (count,), 0, task.steps).astype(float) * stagger
        curve = tuple(each.delayed(age * vehicle.period) for each in curve)
        memory = self._begin(state, reference)
        return stack_rows(Episode(0.0, age, memory, reference, curve, truth), age)

    def draw(self, key: Array, steps: int, count: int) -> tuple[Array, Array]:
        """The randomness of `steps` steps: changes of reference action, and odometry noise."""
        first, second = jax.random.split(key)
        spread = np.array(self.task.action_spread, np.float32)[: self.widths[1], None]
        changes = jax.random.truncated_normal(first, -spread, spread, (steps, len(spread), count))
        levels = self.task.noise * np.array(flatten(TYPICAL_NOISE))[: self.widths[2], None]
        return changes, levels * jax.random.normal(second, (steps, len(levels), count))

    def _sense(self, batch: Array) -> tuple[Episode, Scalars, Context]:
        episode = self.episodes(batch)
        return episode, *sense(self.loop, episode.memory, None, episode.reference)[1:]

    def observe(self, batch: Array) -> Array:
        """(features, vehicles)"""
        return stack_rows(self._sense(batch)[1], batch[0])

    def geometric(self, batch: Array) -> Array:
        """(efforts, vehicles): what the geometric law would do."""
        return stack_rows(self.loop.geometric(*self._sense(batch)[1:]), batch[0])

    def errors(self, batch: Array) -> Errors:
        episode = self.episodes(batch)
        return Errors.between(episode.state, episode.reference.state)

    def _strays(self, batch: Array) -> Array:
        within = [
            error < most for error, most in zip(self.errors(batch), self.task.lost, strict=True)
        ]
        return ~jnp.all(stack_rows(within, batch[0]), axis=0)

    def step(self, batch: Array, effort: Array, draws: tuple[Array, Array]) -> tuple[Array, Array]:
        """The next batch, and the rewards. `effort` is (efforts, vehicles). Nothing restarts."""
        task, vehicle, (changes, noise) = self.task, self.task.vehicle, draws
        episode, _, context = self._sense(batch)
        goal, truth = episode.reference.state, episode.truth
        memory, command = act(self.loop, episode.memory, context, jnp.unstack(effort), goal)
        reward = task.costs.reward(episode.state, episode.reference, command)
        for state, strengths in episode.truth:
            _, action = vehicle.actuate(episode.memory.pending, command, vehicle.period)
            state = vehicle.move(state, [a * k for a, k in zip(action, strengths, strict=True)])
            memory = self.loop.correct(memory, measure(state, unflatten(TYPICAL_NOISE, noise)))
            truth = ((state, strengths),)
        episode = episode._replace(age=episode.age + 1, memory=memory, truth=truth)
        episode = self._wander(episode, changes) if self._random else self._follow(episode)
        after = stack_rows(episode, reward)
        truncated = jnp.where(episode.age >= task.steps, TRUNCATED, after[0])
        over = jnp.maximum(jnp.where(self._strays(after), LOST, truncated), batch[0])
        return after.at[0].set(over), reward

    def advance(
        self, batch: Array, effort: Array, draws: tuple[Array, Array], fresh: Array
    ) -> tuple[Array, Array]:
        """`step`, except that an episode that is over is replaced by a `fresh` one, for no reward.

        So each episode's last state is observed, and a learner can bootstrap from it. The step
        that loses a vehicle is charged for the time after, or losing it would be a way out.
        """
        over = is_over(batch)
        after, reward = self.step(jnp.where(over, fresh, batch), effort, draws)
        ahead = LOST_FOR * self.task.response_time * self.task.vehicle.control_rate
        reward += is_lost(after) * ahead * jnp.minimum(reward, 0.0)
        return jnp.where(over, fresh, after), jnp.where(over, 0.0, reward)

    def _follow(self, episode: Episode) -> Episode:
        vehicle, (curve,) = self.task.vehicle, episode.curve
        time = episode.age * vehicle.period
        turn = curve.rate_at(time - 0.5 * vehicle.period)[0] * vehicle.period
        attitude: Quaternion = episode.reference.state.attitude.turned(turn)
        return episode._replace(reference=along_curve(vehicle, curve, time, attitude))

    def _wander(self, episode: Episode, changes: Array) -> Episode:
        """Equation 22, kept within the range that is evaluated."""
        task, vehicle = self.task, self.task.vehicle
        goal = vehicle.move(*episode.reference)
        action = [
            rest + change for rest, change in zip(vehicle.rest_action(), changes, strict=True)
        ]
        shift = Vec3(*(2 * task.arena * jnp.round(x / (2 * task.arena)) for x in goal.position))

        def wrapped(state: State) -> State:
            return state._replace(position=state.position - shift)

        return episode._replace(
            over=TRUNCATED * (jnp.abs(jnp.stack(goal.velocity)).max(axis=0) > task.top_speed),
            memory=episode.memory._replace(state=wrapped(episode.memory.state)),
            reference=Reference(wrapped(goal), action),
            truth=tuple((wrapped(state), strengths) for state, strengths in episode.truth),
        )
