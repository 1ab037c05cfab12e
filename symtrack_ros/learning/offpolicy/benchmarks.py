"""The time-reversal study's tasks that run on our own simulators, with their presets."""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from symtrack_ros.learning.mdp.task import Task
from symtrack_ros.learning.offpolicy.loop import Schedule
from symtrack_ros.learning.offpolicy.manipulator import MANIPULATORS
from symtrack_ros.learning.offpolicy.problem import Problem, Recipe
from symtrack_ros.learning.offpolicy.sac import SacSettings
from symtrack_ros.learning.offpolicy.tracking import Tracking
from symtrack_ros.learning.offpolicy.vehicle_learner import tracking_recipe
from symtrack_ros.symmetry.catalog import find_reduction

Preset = Literal["small", "paper"]
MANIPULATOR_SOLVED = 800.0


class Benchmark(NamedTuple):
    name: str
    problem: Callable[[], Problem]  # it can be pickled, for a worker
    recipe: Recipe
    solved: float | None  # the return at which the task is solved
    details: dict[str, Any]  # whatever else tells it from another of that name


def recipe_of(preset: Preset, small_steps: int, paper_steps: int) -> Recipe:
    """`paper` is the paper's appendix. `small` has a narrower network and half the updates."""
    if preset == "paper":
        return Recipe(Schedule(paper_steps, updates=2))
    return Recipe(Schedule(small_steps), SacSettings(hidden=(64, 64)))


def manipulator(name: str, preset: Preset) -> Benchmark:
    recipe = recipe_of(preset, 152_000, 500_000)
    return Benchmark(
        name, functools.partial(MANIPULATORS.__getitem__, name), recipe, MANIPULATOR_SOLVED, {}
    )


def _tracking(vehicle: dict[str, Any], rest_of_task: tuple[Any, ...], reduction: str) -> Tracking:
    return Tracking(Task.of(vehicle, rest_of_task), reduction)


def tracking(task: Task, preset: Preset, reduction: str) -> Benchmark:
    """One of the tracking paper's tasks, or a vehicle's. Half a perfect return solves it."""
    find_reduction(task.vehicle, reduction)
    recipe = recipe_of(preset, 0, 500_000) if preset == "paper" else tracking_recipe(task)
    vehicle = task.vehicle
    return Benchmark(
        vehicle.name,
        functools.partial(_tracking, vehicle.model_dump(), task[1:], reduction),
        recipe._replace(sac=recipe.sac._replace(tanh_actor=True)),
        0.5 * task.steps,
        {
            "vehicle": vehicle.model_dump(),
            "references": task.references,
            "exact": task.exact,
            "reduction": reduction,
        },
    )
