"""Evaluation: a policy, without exploration, on planned references that training never drew."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symtrack_ros.geometry import Array
from symtrack_ros.learning.batches import is_lost, stack_rows
from symtrack_ros.learning.mdp.environment import Environment
from symtrack_ros.vehicles.costs import Errors

FLIGHTS = 20


class TaskScore(NamedTuple):
    """Per-flight RMS errors over the second half, averaged over the flights that were not lost."""

    position_rmse_m: float
    position_median_m: float  # over all flights
    attitude_rmse_rad: float
    lost_share: float

    def __str__(self) -> str:
        return (
            f"position RMSE {1e3 * self.position_rmse_m:.1f} mm, "
            f"attitude {self.attitude_rmse_rad:.3f} rad, {self.lost_share:.0%} lost"
        )


class Flights(NamedTuple):
    errors: Errors  # each (steps, flights); a lost flight keeps the errors at which it was lost
    rewards: Array  # (steps, flights)
    lost: Array  # (flights,)

    def mean_return(self) -> float:
        return float(self.rewards.sum(axis=0).mean())

    def rms(self, settled: bool = False) -> Errors:
        """For each flight: over all of it, or over its second half."""
        errors = np.array(self.errors)[:, len(self.rewards) // 2 * settled :]
        return Errors(*np.sqrt(np.mean(errors**2, axis=1)))

    def score(self) -> TaskScore:
        rms, kept = self.rms(settled=True), ~self.lost
        position, attitude = (
            float(each[kept].mean()) if kept.any() else np.inf
            for each in (rms.position, rms.attitude)
        )
        median = float(np.median(np.where(kept, rms.position, np.inf)))
        return TaskScore(position, median, attitude, float(self.lost.mean()))


def evaluation_environment(training: Environment) -> Environment:
    task = training.task._replace(references="planned", start=training.task.evaluation_start)
    return Environment(task, training.reduction)


def keys(dataset: int) -> Array:
    """For the starts, and for the noise. Training never folds this number into a key."""
    return jax.random.split(jax.random.fold_in(jax.random.key(dataset), 2**32 - 1))


def fly(
    environment: Environment, law: Callable[[Array], Array], count: int = FLIGHTS, dataset: int = 0
) -> Flights:
    """`law` takes a batch to its efforts. Every policy gets the same flights of a `dataset`."""
    first, second = keys(dataset)

    def step(batch: Array, draws: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        after, reward = environment.step(batch, law(batch), draws)
        errors = stack_rows(environment.errors(batch), reward)
        return jnp.where(is_lost(batch), batch, after), (errors, reward)

    draws = environment.draw(second, environment.task.steps, count)
    last, (errors, rewards) = jax.lax.scan(step, environment.start(first, count), draws)
    return Flights(Errors(*errors.swapaxes(0, 1)), rewards, is_lost(last))
