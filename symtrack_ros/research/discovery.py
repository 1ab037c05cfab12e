"""The thesis's comparison on CartPole, with DQN on a group that we discover first."""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.learning import compiler
from symtrack_ros.learning.discovery.agents import Augmented, EquivariantDqn
from symtrack_ros.learning.offpolicy.compiled import CompiledRun, CompiledTraining, Training
from symtrack_ros.learning.offpolicy.dqn import Dqn, DqnSettings
from symtrack_ros.learning.offpolicy.loop import BLOCK, Agent, Schedule
from symtrack_ros.learning.offpolicy.replay import Transitions
from symtrack_ros.learning.trainer import Interrupted
from symtrack_ros.research import thesis
from symtrack_ros.research.cartpole import SOLVED, CartPole
from symtrack_ros.studies import jobs
from symtrack_ros.symmetry.discovery.model import Samples
from symtrack_ros.symmetry.discovery.search import Discovery, discover

SCHEDULE = Schedule(40_000, updates=4, batch=64, warm_up=200, evaluate_every=BLOCK, episodes=20)
LONGEST_SEARCH = 10_000  # transitions
IN_A_ROW = 5  # evaluations
SETTINGS = DqnSettings(rate=0.01, target_every=5, exploring=1000)  # the best for plain DQN
THESIS = {
    "dqn": Dqn,
    "algorithm-4": thesis.SymmetricDqn,
    "algorithm-5": thesis.GatedDqn,
    "appendix": thesis.AppendixDqn,
}
VARIANTS = [*THESIS, "ours", "ours-augmented"]
_TASK = CartPole()


@compiler.shared
def _program(
    variant: str, order: int, schedule: Schedule, settings: DqnSettings
) -> CompiledTraining:
    features, actions = _TASK.sizes
    maps = np.zeros((order, features, features)), np.zeros((order, actions, actions))
    agent: Agent = THESIS.get(variant, Dqn)(features, actions, schedule, settings)
    if variant == "ours":
        agent = EquivariantDqn(features, actions, schedule, settings, maps)
    elif variant == "ours-augmented":
        agent = Augmented(agent, maps)
    return CompiledTraining(Training(_TASK, agent, False))


def _discovered(run: CompiledRun, seed: int) -> Discovery:
    """From the transitions in its buffer."""
    rows = np.asarray(run.snapshot.student.replay.table)[: run.step]
    state, action, reward, after, continues = (
        np.array(x, float).T for x in Transitions.of(rows, _TASK.sizes[1])
    )
    return discover(Samples(state, action, reward, after, 1 - continues, True), seed)


def _go_on(plain: CompiledRun, run: CompiledRun, found: Discovery, variant: str) -> CompiledRun:
    """`run`, with the group that was found, and all that the plain run has learned and seen."""
    student = plain.snapshot.student
    maps = tuple(each.astype(np.float32) for each in (found.state_maps, found.action_maps))
    agent = student.state._replace(more=maps) if variant == "ours" else (student.state, maps)
    run.snapshot = plain.snapshot._replace(student=student._replace(state=agent))
    return run


def _symmetry(run: CompiledRun, found: Discovery | None) -> dict[str, Any]:
    """What the run has of one, and how far its L is from I and from the true mirror, −I."""
    if found:
        pair, facts = (found.state_maps[-1], found.action_maps[-1]), {"order": found.group.order}
    elif learned := run.snapshot.student.state.more:
        pair, facts = learned.pairs[0], {"gated_updates": int(learned.gated)}
    else:
        return {}
    state_map, action_map = map(np.array, pair)
    eye = np.eye(len(state_map))
    gaps = {"from_identity": state_map - eye, "from_mirror": state_map + eye}
    sizes = {key: float(np.linalg.norm(gap) / np.linalg.norm(eye)) for key, gap in gaps.items()}
    return facts | sizes | {"L": state_map.tolist(), "K": action_map.tolist()}


def _is_solved(returns: list[float]) -> bool:
    """Over 100 episodes in a row. One evaluation alone would reward a policy that thrashes."""
    return sum(returns[-IN_A_ROW:]) >= IN_A_ROW * SOLVED


def train(
    schedule: Schedule,
    settings: DqnSettings,
    variant: str,
    seed: int,
    checkpoint: Path | None = None,
    should_stop: Callable[[], bool] = lambda: False,
) -> jobs.Outcome:
    """It ends once solved. That takes seconds, so it keeps no checkpoint."""
    started, seeking, found, spent = time.monotonic(), variant not in THESIS, None, 0
    run = CompiledRun(_program("dqn" if seeking else variant, 1, schedule, settings), seed)
    steps, returns = list[int](), list[float]()
    while run.step < schedule.steps and not _is_solved(returns):
        if should_stop():
            raise Interrupted("stopped; run it again to resume")
        run.advance()
        if seeking:  # after each block, until the transitions so far settle it
            found, spent = _discovered(run, seed), run.step
            seeking = found.verdict == "undetermined" and spent < LONGEST_SEARCH
            if found.verdict == "found":
                program = _program(variant, found.group.order, schedule, settings)
                run = _go_on(run, CompiledRun(program, seed), found, variant)
        steps.append(run.step)
        returns.append(run.evaluate())
    row = {
        "variant": variant,
        "seed": seed,
        "steps_to_solve": run.step if _is_solved(returns) else None,
        "discovery_steps": spent,
        "return": returns[-1],
        "steps": run.step,
        "seconds": time.monotonic() - started,
    }
    curves = {"steps": steps, "return": returns}
    return jobs.Outcome({"row": row | _symmetry(run, found), "curves": curves})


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
    identity = {"study": "discovery", "task": "cartpole"} | schedule._asdict() | SETTINGS._asdict()
    chosen = jobs.choose(variants, VARIANTS)
    jobs.complete(
        functools.partial(train, schedule, SETTINGS), chosen, seeds, identity, out, scheduler
    )

    from symtrack_ros.research import discovery_report  # workers need no matplotlib

    return discovery_report.write(jobs.collect(out, VARIANTS), out)
