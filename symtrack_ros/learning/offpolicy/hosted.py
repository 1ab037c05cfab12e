"""Off-policy learning on an environment that runs in Python, with one compiled call per step."""

import collections
import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Array
from symtrack_ros.learning import compiler
from symtrack_ros.learning.offpolicy.loop import BLOCK, Agent, Draws, Student, draw_block, entry
from symtrack_ros.learning.offpolicy.observations import Frames, States
from symtrack_ros.learning.offpolicy.problem import Recipe
from symtrack_ros.learning.offpolicy.replay import Transitions
from symtrack_ros.learning.offpolicy.sac import Sac
from symtrack_ros.learning.offpolicy.sight import Autoencoder, Sight
from symtrack_ros.learning.offpolicy.world import StepResult, World
from symtrack_ros.symmetry.reversal import Feasibility

_PROBES, _BETWEEN_PROBES = 1000, 3  # transitions
_TRAINING_SEEDS = 2**16, 2**31  # of episodes; evaluation has those below


class Hosted(NamedTuple):
    """A `Problem` whose environments come from `make`."""

    make: Callable[[], World]

    def feasibility(self) -> Feasibility | None:
        """Now and then the world is turned back after a step, and should undo that step."""
        world, rng, probes = self.make(), np.random.default_rng(0), []
        reversal, turn_back = world.reversal, world.turn_back
        if not (reversal and turn_back):
            return None
        world.reset(0)
        for index in range(1, 1 + _PROBES * _BETWEEN_PROBES):
            before, action = world.state(), rng.uniform(-1, 1, world.actions).astype(np.float32)
            step = world.step(action, reverse=index % _BETWEEN_PROBES == 0)
            if step.reversed_reward is not None and not step.over:
                start, action, end = reversal.transition(before, action, world.state())
                turn_back()
                step = world.step(action)
                probes.append([each.ravel() for each in (start, end, world.state())])
                turn_back()
            if step.over:
                world.reset(index)
        return Feasibility.of(*np.transpose(probes, (1, 2, 0))) if probes else None

    def run(self, recipe: Recipe, tsda: bool, seed: int) -> "HostedRun":
        with contextlib.closing(self.make()) as world:
            world.reset(0)
            shape = world.observe().shape
        store = Frames(shape, recipe.pixels.frames) if len(shape) > 1 else States(shape[0])
        sight = Autoencoder(shape, recipe.pixels) if len(shape) > 1 else Sight(shape[0])
        agent = Sac(sight, world.actions, recipe.schedule, recipe.sac)
        return HostedRun(self.make, store, agent, tsda, seed)


class HostedRun:
    """Of any agent. The worlds are in no snapshot: a run that is restored starts a new episode."""

    def __init__(
        self, make: Callable[[], World], store: States, agent: Agent, tsda: bool, seed: int
    ) -> None:
        self._world, self._store, self._agent, self._seed = make(), store, agent, seed
        self._reversal = self._world.reversal if tsda else None
        if tsda and not self._reversal:
            raise SymtrackError("TSDA needs the environment's reversal and its reward function")
        if agent.schedule.environments != 1:
            raise SymtrackError("an environment in Python is not stepped in batches")
        self._unseen = [make() for _ in range(agent.schedule.episodes)]

        def tick(student: Student, table: Array, draws: Draws) -> tuple[Student, Array]:
            """Each row of `table` has its `kept` and the next observation in front."""
            drawn, (kept, seen, rows) = entry(draws, student.step % BLOCK), _columns(table, store)
            student = student.taught(agent, rows, kept, drawn, store.look_up)
            seen = store.look_up(seen)
            return student, agent.explore(student.state, seen, drawn.exploring, student.step)[:, 0]

        def key(number: Array) -> Array:
            return jax.random.fold_in(jax.random.key(seed), number)

        self._tick, self._act = compiler.jit(tick, donate_argnums=0), compiler.jit(agent.act)
        self._draw = compiler.jit(lambda step: draw_block(agent, key(1 + step)))
        self._student = compiler.jit(lambda: Student.new(agent, key(0), store.width, tsda))()
        self._action: Array = None  # the next, if an episode is under way
        self._backwards = collections.deque[tuple[Array, float]](maxlen=store.depth)

    @property
    def step(self) -> int:
        return int(self._student.step)

    @property
    def snapshot(self) -> Any:
        return self._student, self._store.contents

    @snapshot.setter
    def snapshot(self, snapshot: Any) -> None:
        (self._student, self._store.contents), self._action = snapshot, None

    def _restart(self, rng: np.random.Generator) -> None:
        self._world.reset(int(rng.integers(*_TRAINING_SEEDS)))
        self._seen = self._store.first(self._world.observe())
        self._backwards.clear()

    def _remembered(self, step: StepResult, after: Array) -> list[tuple[bool, Array]]:
        """The buffer's new rows, each after whether to keep it."""
        forward = _row(self._seen, self._action, step.reward, after, not step.terminated)
        if not self._reversal:
            return [(True, forward)]
        if step.reversed_reward is None or step.terminated:  # nothing starts from a terminal state
            self._backwards.clear()
            return [(True, forward), (False, forward)]
        # A reversed stack of frames ends on the oldest, so its action is that many steps old.
        self._backwards.append((self._reversal.action(self._action), step.reversed_reward))
        start, _, end = self._store.reversal(self._reversal).transition(self._seen, None, after)
        kept = len(self._backwards) == self._store.depth
        return [(True, forward), (kept, _row(start, *self._backwards[0], end, True))]

    def advance(self) -> None:
        rng, draws = np.random.default_rng([self._seed, self.step]), self._draw(self.step)
        if self._action is None:
            self._restart(rng)
            self._action = rng.uniform(-1, 1, self._world.actions).astype(np.float32)
        for _ in range(BLOCK):
            step = self._world.step(self._action, bool(self._reversal))
            after = self._store.following(self._seen, self._world.observe())
            rows, self._seen = self._remembered(step, after), after
            if step.over:
                self._restart(rng)
            table = np.array([np.concatenate([[kept], self._seen, row]) for kept, row in rows])
            if not np.isfinite(table).all():
                raise SymtrackError("an observation, a reward or an action is not finite")
            self._student, action = self._tick(self._student, table.astype(np.float32), draws)
            self._action = np.asarray(action)

    def evaluate(self) -> float:
        store, total = self._store.empty(), 0.0
        for seed, world in enumerate(self._unseen):
            world.reset(seed)
        seen = np.array([store.first(world.observe()) for world in self._unseen])
        running = dict(enumerate(self._unseen))
        while running:
            actions = np.asarray(self._act(self._student.state, store.gather(seen.T))).T
            for index, world in list(running.items()):
                step = world.step(actions[index])
                total += step.reward
                seen[index] = store.following(seen[index], world.observe())
                if step.over:
                    del running[index]
        return total / len(self._unseen)

    def act(self, observation: Array) -> Array:
        """Within ±1, for a state or a stack of frames (frames, height, width, colours)."""
        batch = observation[:, None] if observation.ndim == 1 else observation[None]
        return np.asarray(self._act(self._student.state, batch))[:, 0]

    def policy_file(self, training: dict[str, Any]) -> bytes:
        return b""

    def close(self) -> None:
        for world in self._world, *self._unseen:
            world.close()


def _row(*parts: Any) -> Array:
    return Transitions(*(np.asarray(part, np.float32)[..., None] for part in parts)).rows()[0]


def _columns(table: Array, store: States) -> tuple[Array, Array, Array]:
    return table[:, 0] > 0, table[:1, 1 : 1 + store.width].T, table[:, 1 + store.width :]
