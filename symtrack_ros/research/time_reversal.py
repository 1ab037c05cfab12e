"""The time-reversal paper's experiment: SAC on one task, with and without TSDA."""

import functools
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.learning import checkpoint
from symtrack_ros.learning.offpolicy.problem import Benchmark
from symtrack_ros.learning.trainer import Interrupted
from symtrack_ros.studies import jobs
from symtrack_ros.symmetry.reversal import Tsda, decide

VARIANTS = {"sac": False, "sac+tsda": True}
CHECKPOINT_EVERY = 300.0  # s; a checkpoint holds the whole replay buffer


def _train(
    benchmark: Benchmark,
    variant: str,
    seed: int,
    path: Path | None,
    should_stop: Callable[[], bool],
) -> jobs.Outcome:
    schedule, identity = benchmark.recipe.schedule, {"variant": variant, "seed": seed}
    saved_at = started = time.monotonic()
    curve: list[list[float]] = []  # transitions, and the return after them
    with closing(benchmark.problem().run(benchmark.recipe, VARIANTS[variant], seed)) as run:
        if path and path.exists():
            example: Any = np.zeros(0), 0.0, run.snapshot
            table, earlier, run.snapshot = checkpoint.restore(path, identity, example)
            curve, started = table.tolist(), started - float(earlier)
        while run.step < schedule.steps:
            run.advance()
            if run.step % schedule.evaluate_every == 0 or run.step == schedule.steps:
                curve.append([run.step, run.evaluate()])
                if not np.isfinite(curve[-1][1]):
                    raise SymtrackError(f"its return at {run.step} steps is not finite")
            stopping, now = should_stop(), time.monotonic()
            if path and (stopping or now > saved_at + CHECKPOINT_EVERY):
                checkpoint.save(path, identity, (np.array(curve), now - started, run.snapshot))
                saved_at = time.monotonic()
            if stopping:
                raise Interrupted(f"stopped after {run.step} steps; run it again to resume")

    steps, returns = [int(step) for step, _ in curve], [value for _, value in curve]
    goal = np.inf if benchmark.solved is None else benchmark.solved
    row = identity | {
        "steps_to_solve": next((int(step) for step, value in curve if value >= goal), None),
        "return": returns[-1],
        "mean_return": float(np.mean(returns)),
        "steps": run.step,
        "seconds": time.monotonic() - started,
    }
    training = {"learner": "sac", "tsda": VARIANTS[variant], "seed": seed, "steps": run.step}
    record = {"row": row, "curves": {"steps": steps, "return": returns}}
    return jobs.Outcome(record, run.policy_file(training))


def study(
    benchmark: Benchmark,
    seeds: int,
    out: Path,
    *,
    variants: list[str] | None = None,
    tsda: Tsda = "auto",
    steps: int | None = None,
    scheduler: str = "",
    on_note: Callable[[str], None] = lambda note: None,
    on_done: jobs.OnDone = lambda name, record: None,
) -> str:
    """Train what `out` lacks; write results.json, the table and the curves; return the table.

    `sac+tsda` is left out where reversed transitions are not feasible, unless `tsda` forces it.
    """
    wanted = jobs.choose(variants, list(VARIANTS))
    recipe, steps = benchmark.recipe, steps or benchmark.recipe.schedule.steps
    recipe = recipe._replace(schedule=recipe.schedule._replace(steps=steps))
    recipe.schedule.check()
    benchmark = benchmark._replace(recipe=recipe)

    measured = benchmark.problem().feasibility()
    allowed, note = decide(tsda, measured)
    chosen = [variant for variant in wanted if allowed or not VARIANTS[variant]]
    if variants and chosen != wanted:
        raise SymtrackError(f"sac+tsda cannot run: {note}")
    if not measured and allowed:
        benchmark.problem().run(recipe, True, 0)  # which refuses a problem that has no reversal
    on_note(note)
    identity = {"study": "time-reversal", "task": benchmark.name, **benchmark.details}
    identity |= recipe.schedule._asdict() | recipe.sac._asdict() | recipe.pixels._asdict()
    train = functools.partial(_train, benchmark)
    jobs.complete(train, chosen, seeds, identity, out, scheduler, on_done)
    feasibility = measured._asdict() | {"holds": measured.holds} if measured else None

    from symtrack_ros.research import time_reversal_report  # workers need no matplotlib

    return time_reversal_report.write(
        jobs.collect(out, list(VARIANTS)), benchmark, feasibility, out
    )
