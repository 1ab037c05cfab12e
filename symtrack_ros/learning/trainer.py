"""A whole training job: from a vehicle to a policy file, resumable at any step."""

import time
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import make_writable_folder
from symtrack_ros.learning.settings import Settings
from symtrack_ros.outputs import refuse_to_overwrite
from symtrack_ros.threads import on_one_thread
from symtrack_ros.vehicles import Multirotor, Vehicle

CHECKPOINT_EVERY = 1.0  # s
SAVING_SHARE = 0.05  # of the time, at most: SAC's checkpoint holds its whole replay buffer
MOST_LOST = 0.05  # of the unseen flights
LEAST_GAIN = 0.1  # of the untrained network's error


Scores = dict[str, Any]  # of "network", "geometric" and "untrained": a `Score` of either method


class Run(Protocol):
    """A method of training, part of the way through. Seeds are given by their index."""

    laws: list[str]
    steps: int

    @property
    def errors(self) -> list[list[list[float]]]:
        """Median position errors (m), by finished step, law and seed."""

    def step(self) -> None: ...

    def save(self, path: Path) -> None: ...

    def restore(self, path: Path) -> None: ...

    def evaluate(self) -> list[Scores]: ...

    def export(self, index: int, scores: Scores, path: Path) -> None: ...


class Report(NamedTuple):
    step: int  # finished so far
    steps: int
    error: float  # m, the network's median position error in that step


class Trained(NamedTuple):
    """One seed's outcome."""

    seed: int
    scores: Scores
    failure: str  # why it did not learn, and so has no file; empty if it did
    path: Path


class Interrupted(SymtrackError):
    """The run was asked to stop. Its checkpoint holds every finished step."""


def checkpoint_path(out: Path) -> Path:
    return out.with_suffix(".checkpoint.npz")


def curve_path(out: Path) -> Path:
    return out.with_suffix(".learning.png")


def train(
    vehicle: Vehicle,
    out: Path,
    settings: Settings | None = None,
    *,
    force: bool = False,
    on_step: Callable[[Report], None] = lambda report: None,
    should_stop: Callable[[], bool] = lambda: False,
    on_note: Callable[[str], None] = lambda note: None,
) -> list[Trained]:
    """Train a policy and its geometric fallback, resuming from `out`'s checkpoint if there is one.

    The best seed goes to `out`, and is first in the result. With several seeds, each also gets a
    file of its own. `force` replaces earlier policies, and a checkpoint of some other run.
    """
    settings = (settings or Settings()).for_vehicle(vehicle)
    vehicle.require_flyable()
    paths = _prepare_paths(out, settings, force)
    with ThreadPoolExecutor() as pool, on_one_thread():
        run = _begin(vehicle, settings, pool, on_note)
        _resume(run, checkpoint_path(out), force)
        optimise(run, checkpoint_path(out), on_step, should_stop)
        outcomes = zip(settings.each_seed(), run.evaluate(), paths, strict=True)
    results = [
        Trained(seed, by_law, _failure(by_law, settings), path) for seed, by_law, path in outcomes
    ]
    results.sort(key=lambda each: (bool(each.failure), each.scores["network"].position_rmse_m))
    best = results[0]
    for path, result in ({each.path: each for each in results} | {out: best}).items():
        if not result.failure:
            run.export(result.seed - settings.seed, result.scores, path)

    from symtrack_ros.learning.curve import draw_curve  # the policy need not wait for matplotlib

    draw_curve(curve_path(out), vehicle.name, run.laws, np.array(run.errors))
    if best.failure:
        raise SymtrackError(
            f"the policy did not learn, so none was written: on unseen references {best.failure}. "
            f"See {curve_path(out)}; check the vehicle's units, lag and delay, or try more steps. "
            f"{checkpoint_path(out)} keeps this run"
        )
    checkpoint_path(out).unlink()
    return results


def _begin(
    vehicle: Vehicle, settings: Settings, pool: Executor, on_note: Callable[[str], None]
) -> Run:
    """Each method is imported only if it is used."""
    if isinstance(vehicle, Multirotor) and not settings.learner:
        from symtrack_ros.learning.run import RecipeRun

        return RecipeRun(vehicle, settings, pool)
    from symtrack_ros.learning.mdp.run import MdpRun, Program, learner_for

    return MdpRun(Program(learner_for(vehicle, settings, on_note)), settings.each_seed(), pool)


def _prepare_paths(out: Path, settings: Settings, force: bool) -> list[Path]:
    """Each seed's file."""
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise SymtrackError(f"the policy goes in a file that ends in .onnx, unlike {out}")
    paths = [out.with_stem(f"{out.stem}-seed{seed}") for seed in settings.each_seed()]
    paths = paths if len(paths) > 1 else [out]
    for path in out, *paths:
        refuse_to_overwrite(path, force)
    make_writable_folder(out.parent)
    return paths


def _resume(run: Run, checkpoint: Path, force: bool) -> None:
    try:
        if checkpoint.exists():
            run.restore(checkpoint)
    except SymtrackError as error:
        if not force:
            raise SymtrackError(f"{error}, as --force would") from None


def optimise(
    run: Run,
    checkpoint: Path | None,
    on_step: Callable[[Report], None],
    should_stop: Callable[[], bool],
) -> None:
    """Take the remaining steps, saving to any `checkpoint` on the way."""
    steps, due = run.steps, time.monotonic() + CHECKPOINT_EVERY
    for step in range(len(run.errors) + 1, steps + 1):
        run.step()
        on_step(Report(step, steps, min(run.errors[-1][0])))
        stopping, now = should_stop(), time.monotonic()
        if checkpoint and (stopping or step == steps or now > due):
            run.save(checkpoint)
            due = now + max(CHECKPOINT_EVERY, (time.monotonic() - now) / SAVING_SHARE)
        if stopping:
            raise Interrupted(f"stopped after step {step} of {steps}; run it again to resume")


def _failure(scores: Scores, settings: Settings) -> str:
    score, before = scores["network"], scores["untrained"].position_median_m
    if score.lost_share > MOST_LOST:
        return f"it lost {score.lost_share:.0%} of its flights"
    median = f"its median error was {score.position_median_m:.3g} m"
    if score.position_median_m > settings.max_error:
        return f"{median}, over max_error ({settings.max_error:g} m)"
    if score.position_median_m > (1 - LEAST_GAIN) * before:
        return f"{median}, against {before:.3g} m before training"
    return ""
