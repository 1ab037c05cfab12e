"""The tracking paper's experiment: PPO on each quotient of one task, with the same settings."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from symtrack_ros.learning import compiler, trainer
from symtrack_ros.learning.mdp.environment import Environment
from symtrack_ros.learning.mdp.flights import Flights
from symtrack_ros.learning.mdp.paper import find_task
from symtrack_ros.learning.mdp.ppo import Ppo, PpoSettings
from symtrack_ros.learning.mdp.run import ROUND, CompiledLearner, MdpRun
from symtrack_ros.learning.mdp.task import References, Task
from symtrack_ros.studies import jobs
from symtrack_ros.symmetry.catalog import reductions_of

SETTINGS = {
    # Nearly all of its error is in the first seconds, which a short lookahead would rush.
    "particle": PpoSettings(lookahead=5.0, trace=1.0, levelling=0.5),
    # Its random references never climb, so inputs that they leave idle must decay.
    "quadrotor": PpoSettings(weight_decay=(0.15, 0.01)),
}
GOAL = 0.5  # of the return of perfect tracking
UNITS = {"position": "m", "velocity": "m_s", "attitude": "rad", "rate": "rad_s"}
CURVE_POINTS = 500


@compiler.shared
def _program(task: Task, variant: str, settings: PpoSettings) -> CompiledLearner:
    return CompiledLearner(Ppo(Environment(task, variant), settings))


def _errors(flown: Flights) -> dict[str, float]:
    """Means over the flights, of each one's time mean, RMS, and RMS over its second half."""
    tables = {"mean": flown.errors, "rms": flown.rms(), "settled_rms": flown.rms(settled=True)}
    return {
        f"{quantity}_{measure}_{unit}": float(getattr(table, quantity).mean())
        for quantity, unit in UNITS.items()
        for measure, table in tables.items()
    }


def _train(
    vehicle: dict[str, Any],
    rest_of_task: tuple[Any, ...],
    settings: PpoSettings,
    variant: str,
    seed: int,
    checkpoint: Path | None,
    should_stop: Callable[[], bool],
) -> jobs.Outcome:
    task = Task.of(vehicle, rest_of_task)
    program = _program(task, variant, settings)
    with ThreadPoolExecutor(1) as pool:
        run = MdpRun(program, range(seed, seed + 1), pool)
        if checkpoint and checkpoint.exists():
            run.restore(checkpoint)
        trainer.optimise(run, checkpoint, lambda report: None, should_stop)
        (flown,) = run.flights()

    history = [each for (each,) in run.history]
    samples = program.learner.samples * np.minimum(
        ROUND * np.arange(1, run.steps + 1), settings.steps
    )
    there = [each.evaluation_return >= GOAL * task.steps for each in history]
    stride = -(-task.steps // CURVE_POINTS)
    row = {
        "variant": variant,
        "seed": seed,
        **_errors(flown),
        "lost_share": float(flown.lost.mean()),
        "return": flown.mean_return(),
        "steps": int(samples[-1]),
        "steps_to_return": int(samples[there.index(True)]) if any(there) else None,
        "seconds": sum(each.seconds for each in history),
    }
    curves = {
        "steps": samples.tolist(),
        "training_reward": [each.training_reward for each in history],
        "evaluation_return": [each.evaluation_return for each in history],
        "time": (np.arange(0, task.steps, stride) * task.vehicle.period).tolist(),
        **{name: getattr(flown.errors, name).mean(axis=1)[::stride].tolist() for name in UNITS},
    }
    policy = run.policy_file(0, {"network": flown.score()})
    return jobs.Outcome({"row": row, "curves": curves}, policy)


def study(
    task_name: str,
    seeds: int,
    out: Path,
    *,
    variants: list[str] | None = None,
    references: References | None = None,
    steps: int | None = None,
    scheduler: str = "",
    on_done: jobs.OnDone = lambda name, record: None,
) -> str:
    """Train what `out` lacks; write results.json, the table and the plots; return the table."""
    task = find_task(task_name, references)
    known = list(reductions_of(task.vehicle))
    settings = SETTINGS.get(task_name.lower(), PpoSettings())
    settings = settings._replace(steps=steps or settings.steps)
    vehicle = task.vehicle.model_dump()
    identity = {
        "study": "paper",
        "vehicle": vehicle,
        "references": task.references,
        "exact": task.exact,
        **settings._asdict(),
    }
    train = functools.partial(_train, vehicle, task[1:], settings)
    jobs.complete(train, jobs.choose(variants, known), seeds, identity, out, scheduler, on_done)

    from symtrack_ros.research import paper_report  # workers need no matplotlib

    return paper_report.write(jobs.collect(out, known), task, out)
