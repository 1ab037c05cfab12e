"""The thesis's comparison on CartPole, with DQN on a group that we discover first."""

import functools
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.learning.discovery import thesis
from symtrack_ros.learning.discovery.agents import Augmented, EquivariantDqn
from symtrack_ros.learning.discovery.cartpole import SOLVED, CartPole
from symtrack_ros.learning.offpolicy.compiled import CompiledRun, Program, Training
from symtrack_ros.learning.offpolicy.dqn import Dqn, DqnSettings
from symtrack_ros.learning.offpolicy.loop import Agent, Schedule
from symtrack_ros.learning.offpolicy.replay import Transitions
from symtrack_ros.learning.trainer import Interrupted
from symtrack_ros.studies import jobs
from symtrack_ros.symmetry.discovery.model import Samples
from symtrack_ros.symmetry.discovery.search import Discovery, discover

SCHEDULE = Schedule(60_000, batch=64, warm_up=1000, evaluate_every=200, episodes=20)
SETTINGS = DqnSettings()
THESIS = {
    "dqn": Dqn,
    "algorithm-4": thesis.SymmetricDqn,
    "algorithm-5": thesis.GatedDqn,
    "appendix": thesis.AppendixDqn,
}
VARIANTS = [*THESIS, "ours", "ours-augmented"]
_TASK, _lock = CartPole(), threading.Lock()


@functools.lru_cache(16)
def _program(variant: str, order: int, schedule: Schedule, settings: DqnSettings) -> Program:
    features, actions = _TASK.sizes
    maps = np.zeros((order, features, features)), np.zeros((order, actions, actions))
    agent: Agent = THESIS.get(variant, Dqn)(features, actions, schedule, settings)
    if variant == "ours":
        agent = EquivariantDqn(features, actions, schedule, settings, maps)
    elif variant == "ours-augmented":
        agent = Augmented(agent, maps)
    return Program(Training(_TASK, agent, False))


def _begin(
    variant: str, seed: int, schedule: Schedule, settings: DqnSettings
) -> tuple[CompiledRun, Discovery | None]:
    """Ours discovers from the random transitions of the warm-up, which every variant has."""

    def fresh(variant: str, order: int) -> CompiledRun:
        with _lock:
            return CompiledRun(_program(variant, order, schedule, settings), seed)

    if variant in THESIS:
        return fresh(variant, 1), None
    plain = fresh("dqn", 1)
    while plain.step < schedule.warm_up:
        plain.advance()
    student = plain.snapshot.student
    seen = Transitions.of(student.replay.table[: plain.step], _TASK.sizes[1])
    state, action, reward, after, continues = (np.array(each, float).T for each in seen)
    found = discover(Samples(state, action, reward, after, 1 - continues, True), seed)
    maps = tuple(each.astype(np.float32) for each in (found.state_maps, found.action_maps))
    agent = student.state._replace(more=maps) if variant == "ours" else (student.state, maps)
    run = fresh(variant, found.group.order)
    run.snapshot = plain.snapshot._replace(student=student._replace(state=agent))
    return run, found


def _symmetry(run: CompiledRun, found: Discovery | None) -> dict[str, Any]:
    """What the run has of one, and how far its L is from I and from the true mirror, −I."""
    if found:
        maps, facts = (found.state_maps[-1], found.action_maps[-1]), {"order": found.group.order}
    elif learned := jax.device_get(run.snapshot.student.state.more):
        maps, facts = learned.pairs[0], {"gated_updates": int(learned.gated)}
    else:
        return {}
    eye = np.eye(len(maps[0]))
    gaps = {"from_identity": maps[0] - eye, "from_mirror": maps[0] + eye}
    sizes = {key: float(np.linalg.norm(gap) / np.linalg.norm(eye)) for key, gap in gaps.items()}
    return facts | sizes | {"L": maps[0].tolist(), "K": maps[1].tolist()}


def train(
    variant: str,
    seed: int,
    schedule: Schedule,
    settings: DqnSettings,
    path: Path,
    should_stop: Callable[[], bool],
) -> jobs.Outcome:
    """It ends once solved. That takes seconds, so it keeps no checkpoint."""
    started, (run, found) = time.monotonic(), _begin(variant, seed, schedule, settings)
    steps, returns = list[int](), list[float]()
    while run.step < schedule.steps and max(returns[-1:], default=0) < SOLVED:
        if should_stop():
            raise Interrupted("stopped; run it again to resume")
        run.advance()
        if run.step >= schedule.warm_up and run.step % schedule.evaluate_every == 0:
            steps.append(run.step)
            returns.append(run.evaluate())
    row = {
        "variant": variant,
        "seed": seed,
        "steps_to_solve": run.step if returns[-1] >= SOLVED else None,
        "discovery_steps": schedule.warm_up if found else 0,
        "return": returns[-1],
        "steps": run.step,
        "seconds": time.monotonic() - started,
    }
    curves = {"steps": steps, "return": returns}
    return jobs.Outcome({"row": row | _symmetry(run, found), "curves": curves}, b"")


def study(
    task: str,
    seeds: int,
    out: Path,
    *,
    variants: list[str] | None = None,
    steps: int | None = None,
    scheduler: str = "",
) -> str:
    """Train what `out` lacks; write results.json, the table and the curves; return the table."""
    if task.lower() != "cartpole":
        raise SymtrackError(f"the thesis's one task is cartpole, not '{task:.60}'")
    schedule = SCHEDULE._replace(steps=steps or SCHEDULE.steps)
    schedule.check()
    todo: dict[str, jobs.Job] = {
        f"{variant}-seed{seed}": functools.partial(train, variant, seed, schedule, SETTINGS)
        for seed in range(seeds)
        for variant in jobs.choose(variants, VARIANTS)
    }
    identity = {"study": "discovery", "task": "cartpole"} | schedule._asdict() | SETTINGS._asdict()
    records = jobs.complete(todo, identity, out, scheduler)
    jobs.write_rows(records, VARIANTS, out)

    from symtrack_ros.studies import discovery_report  # workers need no matplotlib

    discovery_report.draw(records, out)
    return jobs.write_table(discovery_report.table(records), out)
