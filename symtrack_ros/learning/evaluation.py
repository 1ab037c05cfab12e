"""Scores a law on references, vehicles and weather that training never drew."""

from typing import NamedTuple

import numpy as np

from symtrack_ros.geometry import Array
from symtrack_ros.learning.episodes import WINDOWS_PER_EPISODE, Episodes
from symtrack_ros.learning.learner import LawOptimiser, LawProgress
from symtrack_ros.learning.rollout import WindowErrors
from symtrack_ros.learning.scenario import Scenario
from symtrack_ros.vehicles.multirotor import Multirotor

FLIGHTS = 128
SETTLING_WINDOWS = 2  # unscored, while the estimator converges
OFF_TRACK = 0.5  # m RMS over a window


class Score(NamedTuple):
    """Per-flight RMS errors, averaged over the flights that stayed on track."""

    position_rmse_m: float
    position_median_m: float  # over all flights
    yaw_rmse_rad: float
    chatter: float  # change of effort per step; about a share of hover thrust
    lost_share: float

    def __str__(self) -> str:
        return (
            f"position RMSE {1e3 * self.position_rmse_m:.1f} mm, yaw {self.yaw_rmse_rad:.3f} rad, "
            f"chatter {self.chatter:.3f}, {self.lost_share:.0%} lost"
        )


def unseen_episodes(vehicle: Multirotor, scenario: Scenario) -> Episodes:
    return Episodes(vehicle, 0, scenario, far=False, held_out=True)


def evaluate(learner: LawOptimiser, runs: list[LawProgress], episodes: Episodes) -> list[Score]:
    """One score per seed."""
    vehicles, history = len(runs[0].lost), []
    batches = -(-FLIGHTS // vehicles)
    for step in range(batches * WINDOWS_PER_EPISODE):
        outcomes = learner.fly(runs, [episodes.window(step, vehicles, False)] * len(runs))
        runs = [run for run, _, _ in outcomes]
        history.append([errors for *_, errors in outcomes])
    table: Array = np.array(history).reshape(batches, WINDOWS_PER_EPISODE, len(runs), -1, vehicles)
    by_seed = table.transpose(2, 3, 1, 0, 4).reshape(
        len(runs), -1, WINDOWS_PER_EPISODE, batches * vehicles
    )
    return [_score(WindowErrors(*errors)) for errors in by_seed]


def _score(errors: WindowErrors) -> Score:
    """Each field of `errors` is (windows, flights)."""
    kept = ~errors.lost().any(axis=0) & (errors.position[SETTLING_WINDOWS:] < OFF_TRACK**2).all(0)
    rms = WindowErrors(*np.sqrt(np.array(errors)[:, SETTLING_WINDOWS:].mean(axis=1)))
    position, yaw, chatter = (
        float(np.mean(values[kept])) if kept.any() else np.inf
        for values in (rms.position, rms.yaw, rms.chatter)
    )
    median = float(np.median(np.where(kept, rms.position, np.inf)))
    return Score(position, median, yaw, chatter, float(1 - kept.mean()))
