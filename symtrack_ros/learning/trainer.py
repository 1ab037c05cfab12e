"""A whole training run: from a vehicle to a policy file, resumable at any step."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import refuse_to_overwrite
from symtrack_ros.learning import checkpoint, compiler, export, scenarios
from symtrack_ros.learning.episodes import Episodes
from symtrack_ros.learning.evaluation import Score, evaluate, unseen_episodes
from symtrack_ros.learning.laws import GeometricLaw, Learnable, NetworkLaw
from symtrack_ros.learning.learner import Learner
from symtrack_ros.learning.network import Weights
from symtrack_ros.learning.settings import Settings
from symtrack_ros.symmetry.airframe import airframe_group, trivial_group
from symtrack_ros.vehicles.actions import ACTIONS
from symtrack_ros.vehicles.description import Vehicle

CHECKPOINT_EVERY = 1.0  # s
MOST_LOST = 0.05  # of the unseen flights


class Report(NamedTuple):
    step: int  # finished so far
    steps: int
    error: float  # m, the network's median position error in that step


class Trained(NamedTuple):
    """One seed's outcome."""

    seed: int
    scores: dict[str, Score]  # by law
    path: Path | None  # None if it did not learn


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
) -> list[Trained]:
    """Train a policy and its geometric fallback, resuming from `out`'s checkpoint if there is one.

    The best seed goes to `out`, and is first in the result. With several seeds, each also gets a
    file of its own. `force` replaces earlier files and ignores any checkpoint.
    """
    settings = settings or Settings()
    paths = [out.with_stem(f"{out.stem}-seed{seed}") for seed in settings.each_seed()]
    paths = paths if len(paths) > 1 else [out]
    for path in {out, *paths}:
        refuse_to_overwrite(path, force)
    out.parent.mkdir(parents=True, exist_ok=True)
    compiler.configure()
    # Each law has a thread, and so a core; BLAS threads on tiny matrices would only fight them.
    with ThreadPoolExecutor() as pool, threadpool_limits(1):
        run = _Run(vehicle, settings, pool, checkpoint_path(out))
        if run.checkpoint.exists() and not force:
            run.restore()
        run.optimise(on_step, should_stop)
        scores = run.evaluate()
    results = []
    for index in np.argsort([by_law["network"].position_median_m for by_law in scores]):
        score = scores[index]["network"]
        learned = score.position_median_m <= settings.max_error and score.lost_share <= MOST_LOST
        for path in (
            {paths[index], *([] if any(r.path for r in results) else [out])} if learned else ()
        ):
            run.export(index, scores[index], path)
        results.append(
            Trained(settings.each_seed()[index], scores[index], paths[index] if learned else None)
        )
    run.draw(curve_path(out))
    run.checkpoint.unlink(missing_ok=True)
    if not any(result.path for result in results):
        score = results[0].scores["network"]
        raise SymtrackError(
            f"the policy did not learn, so none was written: on unseen references it lost "
            f"{score.lost_share:.0%} of its flights (at most {MOST_LOST:.0%} may be) and its median "
            f"error was {score.position_median_m:.3g} m (at most {settings.max_error:g}). See "
            f"{curve_path(out)}; check the vehicle's units, lag and delay, or try more steps"
        )
    return sorted(results, key=lambda result: result.path is None)


class _Run:
    def __init__(self, vehicle: Vehicle, settings: Settings, pool: ThreadPoolExecutor, path: Path):
        self._vehicle, self._settings, self._pool, self.checkpoint = vehicle, settings, pool, path
        self._group = (airframe_group if settings.airframe_symmetry else trivial_group)(vehicle)
        self._identity = {
            "vehicle": vehicle.model_dump(),
            **settings.model_dump(exclude={"max_error"}),
        }
        self._unseen = pool.submit(unseen_episodes, vehicle)
        self._episodes = [
            Episodes(vehicle, s, scenarios.RECOVERY_SHARE) for s in settings.each_seed()
        ]
        action = ACTIONS[settings.action]
        laws: list[Learnable] = [
            NetworkLaw(vehicle, action, self._group, settings.hidden),
            GeometricLaw(vehicle, action),
        ]
        self._learners = list(
            pool.map(lambda law: Learner(law, vehicle, settings, self._episodes[0]), laws)
        )
        self._errors: list[list[list[float]]] = []  # by step, law and seed

    def _state(self) -> tuple[object, object]:
        return np.array(self._errors), [learner.runs for learner in self._learners]

    def restore(self) -> None:
        errors, runs = checkpoint.restore(self.checkpoint, self._identity, self._state())
        self._errors = errors.tolist()
        for learner, restored in zip(self._learners, runs, strict=True):
            learner.runs = restored

    def optimise(self, on_step: Callable[[Report], None], should_stop: Callable[[], bool]) -> None:
        steps, saved_at = self._settings.steps, time.monotonic()
        for step in range(len(self._errors), steps):
            windows = [each.window(step, self._settings.vehicles) for each in self._episodes]
            jobs = [self._pool.submit(each.learn, step, windows) for each in self._learners]
            self._errors.append([job.result() for job in jobs])
            on_step(Report(step + 1, steps, min(self._errors[-1][0])))
            stopping = should_stop()
            if stopping or step + 1 == steps or time.monotonic() > saved_at + CHECKPOINT_EVERY:
                checkpoint.save(self.checkpoint, self._identity, self._state())
                saved_at = time.monotonic()
            if stopping:
                raise Interrupted(
                    f"stopped after step {step + 1} of {steps}; run it again to resume"
                )

    def evaluate(self) -> list[dict[str, Score]]:
        """By seed, then by law."""
        unseen, names = self._unseen.result(), [learner.law.name for learner in self._learners]
        by_law = self._pool.map(lambda learner: evaluate(learner, unseen), self._learners)
        return [dict(zip(names, scores, strict=True)) for scores in zip(*by_law, strict=True)]

    def export(self, index: int, scores: dict[str, Score], path: Path) -> None:
        gains = {each.law.name: each.gains(each.runs[index]) for each in self._learners}
        alone = self._settings.model_copy(
            update={"seed": self._settings.each_seed()[index], "seeds": 1}
        )
        info = export.describe(self._vehicle, alone, len(self._group), gains, scores)
        network = self._learners[0]
        export.write_policy(path, Weights(*network.weights(network.runs[index])), info)

    def draw(self, path: Path) -> None:
        from symtrack_ros.learning.curve import draw_curve  # matplotlib is slow to import

        names = [learner.law.name for learner in self._learners]
        draw_curve(path, self._vehicle.name, names, np.array(self._errors))
