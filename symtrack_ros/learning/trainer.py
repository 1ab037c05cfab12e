"""A whole training job: from a vehicle to a policy file, resumable at any step."""

import time
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import make_writable_folder, replacing_together
from symtrack_ros.learning.acceptance import Scores, failure
from symtrack_ros.learning.settings import Settings
from symtrack_ros.outputs import require_free
from symtrack_ros.threads import on_one_thread
from symtrack_ros.vehicles import Multirotor, Vehicle

CHECKPOINT_EVERY = 1.0  # s
SAVING_SHARE = 0.05  # of the time, at most: SAC's checkpoint holds its whole replay buffer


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
    failure: str  # why it has no file, and what to change; empty if it passed
    path: Path


class Interrupted(SymtrackError):
    """The run was asked to stop. Its checkpoint holds every finished step."""


def checkpoint_path(out: Path) -> Path:
    return out.with_suffix(".checkpoint.npz")


def curve_path(out: Path) -> Path:
    return out.with_suffix(".learning.png")


def failed_curve_path(out: Path) -> Path:
    """Return where a run that failed draws its curve, so that an earlier policy keeps its own."""
    return out.with_suffix(".checkpoint.png")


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
        Trained(seed, scores, failure(scores, vehicle, settings), path)
        for seed, scores, path in outcomes
    ]
    results.sort(key=lambda each: (bool(each.failure), each.scores["network"].position_rmse_m))
    best = results[0]

    from symtrack_ros.learning.curve import draw_curve  # training need not wait for matplotlib

    if best.failure:
        draw_curve(failed_curve_path(out), vehicle.name, run.laws, np.array(run.errors))
        raise SymtrackError(
            f"no policy was written, as {best.failure}. "
            f"{checkpoint_path(out)} keeps this run, and {failed_curve_path(out)} shows it"
        )
    policies = {each.path: each for each in results if not each.failure} | {out: best}
    require_free(policies, [], force)  # again, as one may have appeared during training
    with replacing_together([*policies, curve_path(out)]) as scratch:
        for path, result in policies.items():
            run.export(result.seed - settings.seed, result.scores, scratch[path])
        draw_curve(scratch[curve_path(out)], vehicle.name, run.laws, np.array(run.errors))
    checkpoint_path(out).unlink()
    failed_curve_path(out).unlink(missing_ok=True)
    return results


def _begin(
    vehicle: Vehicle, settings: Settings, pool: Executor, on_note: Callable[[str], None]
) -> Run:
    """Each method is imported only if it is used."""
    if isinstance(vehicle, Multirotor) and not settings.learner:
        from symtrack_ros.learning.run import RecipeRun

        return RecipeRun(vehicle, settings, pool)
    from symtrack_ros.learning.mdp.run import CompiledLearner, MdpRun, learner_for

    return MdpRun(
        CompiledLearner(learner_for(vehicle, settings, on_note)), settings.each_seed(), pool
    )


def _prepare_paths(out: Path, settings: Settings, force: bool) -> list[Path]:
    """Each seed's file."""
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise SymtrackError(f"the policy goes in a file that ends in .onnx, unlike {out}")
    paths = [out.with_stem(f"{out.stem}-seed{seed}") for seed in settings.each_seed()]
    paths = paths if len(paths) > 1 else [out]
    require_free(dict.fromkeys([out, *paths]), [], force)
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
