"""Off-policy learning on our own simulators: environments, buffer and updates in one program."""

import abc
import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symtrack_ros.geometry import Array
from symtrack_ros.learning import compiler
from symtrack_ros.learning.batches import is_lost, is_over
from symtrack_ros.learning.offpolicy.loop import BLOCK, Agent, Student, draw_block
from symtrack_ros.learning.offpolicy.problem import Recipe
from symtrack_ros.learning.offpolicy.replay import Transitions
from symtrack_ros.learning.offpolicy.sac import Sac
from symtrack_ros.learning.offpolicy.sight import Sight
from symtrack_ros.symmetry.reversal import Feasibility

_PROBES = 200, 32  # steps and environments on which feasibility is measured


class Reversed(NamedTuple):
    start: Array
    action: Array
    reward: Array
    end: Array
    kept: Array  # false where there is no such transition


class JaxProblem(abc.ABC):
    """A `Problem` of pure JAX functions. It is hashable, so that runs share their compiled code.

    A *batch* is (rows, environments). Actions are (actions, environments), within ±1.
    """

    episode_steps: ClassVar[int]  # at most

    @property
    @abc.abstractmethod
    def sizes(self) -> tuple[int, int]:
        """Of an observation and of an action."""

    @abc.abstractmethod
    def start(self, key: Array, count: int) -> Array: ...

    def draw(self, key: Array, steps: int, count: int) -> Any:
        """The randomness of `steps` steps."""
        return ()

    @abc.abstractmethod
    def observe(self, batch: Array) -> Array: ...

    @abc.abstractmethod
    def step(self, batch: Array, action: Array, drawn: Any) -> tuple[Array, Array]:
        """The next batch and the rewards. Nothing restarts."""

    def reverse(self, before: Array, action: Array, after: Array) -> Reversed:
        """For TSDA. With the same draws, `step` should take the result's start to its end."""
        raise NotImplementedError

    def mean_return(self, law: Callable[[Array], Array], episodes: int) -> Array:
        """`law` takes observations to actions. A simulator whose steps draw must have its own."""

        def step(batch: Array, _: None) -> tuple[Array, Array]:
            after, reward = self.step(batch, law(self.observe(batch)), ())
            return jnp.where(is_over(batch), batch, after), jnp.where(is_over(batch), 0.0, reward)

        first = self.start(jax.random.key(0), episodes)
        return jax.lax.scan(step, first, length=self.episode_steps)[1].sum(axis=0).mean()

    def policy_file(self, state: Any, training: dict[str, Any]) -> bytes:
        return b""

    def probe(self, key: Array) -> tuple[Reversed, Array, Array]:
        """Reversed transitions of random actions, with the batch and reward that `step` gives."""
        (steps, count), keys = _PROBES, jax.random.split(key, 3)
        first = self.start(keys[0], count)
        actions = jax.random.uniform(keys[1], (steps, self.sizes[1], count), minval=-1.0)

        def step(batch: Array, drawn: tuple[Array, Any]) -> tuple[Array, Any]:
            after = self.step(batch, *drawn)[0]
            back = _reversed(self, batch, drawn[0], after)
            outcome = back, *self.step(back.start, back.action, drawn[1])
            return jnp.where(is_over(after), first, after), outcome

        outcomes = jax.lax.scan(step, first, (actions, self.draw(keys[2], steps, count)))[1]
        return jax.tree.map(lambda x: jnp.moveaxis(x, 0, -2).reshape(*x.shape[1:-1], -1), outcomes)

    def feasibility(self) -> Feasibility:
        def observed(key: Array) -> tuple[Array, Array]:
            back, reached, _ = self.probe(key)
            return jax.lax.map(self.observe, jnp.stack([back.start, back.end, reached])), back.kept

        seen, kept = jax.device_get(compiler.jit(observed)(jax.random.key(0)))
        return Feasibility.of(*seen[..., kept])

    def run(self, recipe: Recipe, tsda: bool, seed: int) -> "CompiledRun":
        return CompiledRun(_program(self, recipe, tsda), seed)


def _reversed(simulator: JaxProblem, before: Array, action: Array, after: Array) -> Reversed:
    """Nothing starts from a terminal state, so the step into one has no reverse."""
    back = simulator.reverse(before, action, after)
    return back._replace(kept=back.kept & ~is_lost(after))


class OffPolicyProgress(NamedTuple):
    student: Student
    batch: Array


class Training(NamedTuple):
    """Any agent on any simulator, as pure functions."""

    simulator: JaxProblem
    agent: Agent
    tsda: bool

    def begin(self, key: Array) -> OffPolicyProgress:
        (simulator, agent, tsda), (first, second) = self, jax.random.split(key)
        student = Student.new(agent, first, simulator.sizes[0], tsda)
        return OffPolicyProgress(student, simulator.start(second, agent.schedule.environments))

    def _remembered(
        self, before: Array, action: Array, reward: Array, after: Array
    ) -> tuple[Array, Array]:
        """The buffer's new rows, and which of them to keep."""
        observe, always = self.simulator.observe, jnp.ones(len(reward), bool)
        rows = Transitions(observe(before), action, reward, observe(after), ~is_lost(after)).rows()
        if not self.tsda:
            return rows, always
        back = _reversed(self.simulator, before, action, after)
        # It ends where an episode was under way, so it is never terminal.
        more = Transitions(observe(back.start), back.action, back.reward, observe(back.end), always)
        return jnp.concatenate([rows, more.rows()]), jnp.concatenate([always, back.kept])

    def learn(self, progress: OffPolicyProgress, key: Array) -> tuple[OffPolicyProgress, Array]:
        """One block, and the mean reward in it."""
        simulator, agent, keys = self.simulator, self.agent, jax.random.split(key, 3)
        shape = BLOCK // agent.schedule.environments, agent.schedule.environments
        fresh = simulator.start(keys[0], BLOCK).reshape(-1, *shape).swapaxes(0, 1)

        def step(progress: OffPolicyProgress, drawn: Any) -> tuple[OffPolicyProgress, Array]:
            (student, batch), (fresh, for_simulator, draws) = progress, drawn
            seen = simulator.observe(batch)
            action = agent.explore(student.state, seen, draws.exploring, student.step)
            after, reward = simulator.step(batch, action, for_simulator)
            student = student.taught(agent, *self._remembered(batch, action, reward, after), draws)
            return OffPolicyProgress(student, jnp.where(is_over(after), fresh, after)), reward

        drawn = fresh, simulator.draw(keys[1], *shape), draw_block(agent, keys[2])
        progress, rewards = jax.lax.scan(step, progress, drawn)
        return progress, rewards.mean()


def sac_on(simulator: JaxProblem, recipe: Recipe, tsda: bool) -> Training:
    features, actions = simulator.sizes
    return Training(simulator, Sac(Sight(features), actions, recipe.schedule, recipe.sac), tsda)


class CompiledTraining:
    """A `Training`, compiled."""

    def __init__(self, training: Training) -> None:
        self.simulator, agent = training.simulator, training.agent

        def learn(progress: OffPolicyProgress, seed: Array) -> OffPolicyProgress:
            key = jax.random.fold_in(jax.random.key(seed), 1 + progress.student.step)
            return training.learn(progress, key)[0]

        def evaluate(state: Any) -> Array:
            law = functools.partial(agent.act, state)
            return self.simulator.mean_return(law, agent.schedule.episodes)

        self.begin = compiler.jit(
            lambda seed: training.begin(jax.random.fold_in(jax.random.key(seed), 0))
        )
        self.learn, self.evaluate = compiler.jit(learn, donate_argnums=0), compiler.jit(evaluate)


@compiler.shared
def _program(simulator: JaxProblem, recipe: Recipe, tsda: bool) -> CompiledTraining:
    return CompiledTraining(sac_on(simulator, recipe, tsda))


class CompiledRun:
    def __init__(self, program: CompiledTraining, seed: int) -> None:
        self._program, self._seed = program, np.uint32(seed)
        self.snapshot: Any = program.begin(self._seed)

    @property
    def step(self) -> int:
        return int(self.snapshot.student.step)

    def advance(self) -> None:
        self.snapshot = self._program.learn(self.snapshot, self._seed)

    def evaluate(self) -> float:
        return float(self._program.evaluate(self.snapshot.student.state))

    def policy_file(self, training: dict[str, Any]) -> bytes:
        return self._program.simulator.policy_file(self.snapshot.student.state, training)

    def close(self) -> None:
        pass
