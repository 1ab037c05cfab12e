"""The time-reversal study's tasks by name, with their presets. Simulators are imported on use."""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from symtrack_ros.errors import SymtrackError, require_modules
from symtrack_ros.learning.mdp.paper import find_task
from symtrack_ros.learning.mdp.task import References, Task
from symtrack_ros.learning.offpolicy.hosted import Hosted
from symtrack_ros.learning.offpolicy.loop import Schedule
from symtrack_ros.learning.offpolicy.problem import Benchmark, Problem, Recipe
from symtrack_ros.learning.offpolicy.sac import SacSettings
from symtrack_ros.learning.offpolicy.sight import PixelSettings
from symtrack_ros.learning.offpolicy.world import World
from symtrack_ros.research.control_suite import Camera, ControlSuiteWorld
from symtrack_ros.research.manipulator import MANIPULATORS
from symtrack_ros.symmetry.catalog import find_reduction

Preset = Literal["small", "paper"]
GYMNASIUM = "gym:"  # before any environment's id
MANIPULATOR_SOLVED = 800.0
_PAPER_STEPS = 500_000  # transitions, for all but the cartpoles


class _Suite(NamedTuple):
    domain: str
    task: str
    solved: float
    steps: tuple[int, int]  # of the small preset, and of the paper's
    friction: float = 1.0
    repeat: int = 1
    pixels: bool = False
    skip_impacts: bool = False


# The stops at the ends of its rail are no part of the task, and steps on them are not reversed.
_CARTPOLE = _Suite("cartpole", "swingup", 750.0, (60_000, 152_000), friction=0.0, skip_impacts=True)
_FILMED = _CARTPOLE._replace(steps=(16_000, 252_000), repeat=2, pixels=True)
_CLOSE_UP = Camera(16, plain=True, view=1)  # it turns to follow the cart
_SUITE = {
    "cartpole": _CARTPOLE,
    "cartpole-friction": _CARTPOLE._replace(friction=2000.0),
    "cartpole-pixels": _FILMED,
    "cartpole-pixels-friction": _FILMED._replace(friction=2000.0),
    "walker-stand": _Suite("walker", "stand", 800.0, (100_000, _PAPER_STEPS), repeat=2),
    "walker-run": _Suite("walker", "run", 600.0, (100_000, _PAPER_STEPS), repeat=2),
}


def _recipe(preset: Preset, small_steps: int, paper_steps: int = _PAPER_STEPS) -> Recipe:
    """`paper` is the paper's appendix. `small` has a narrower network and half the updates."""
    if preset == "paper":
        return Recipe(Schedule(paper_steps, updates=2))
    return Recipe(Schedule(small_steps), SacSettings(hidden=(64, 64)))


def _manipulator(name: str, preset: Preset) -> Benchmark:
    problem = functools.partial(MANIPULATORS.__getitem__, name)
    return Benchmark(name, problem, _recipe(preset, 152_000), MANIPULATOR_SOLVED, {})


def _tracking_problem(vehicle: dict[str, Any], rest: tuple[Any, ...], reduction: str) -> Problem:
    from symtrack_ros.learning.offpolicy.tracking import Tracking

    return Tracking(Task.of(vehicle, rest), reduction)


def _tracking(task: Task, preset: Preset, reduction: str) -> Benchmark:
    """One of the tracking paper's tasks, or a vehicle's. Half a perfect return solves it."""
    from symtrack_ros.learning.offpolicy.vehicle_learner import tracking_recipe

    find_reduction(task.vehicle, reduction)
    recipe = _recipe(preset, 0) if preset == "paper" else tracking_recipe(task)
    vehicle = task.vehicle.model_dump()
    return Benchmark(
        task.vehicle.name,
        functools.partial(_tracking_problem, vehicle, task[1:], reduction),
        recipe._replace(sac=recipe.sac._replace(tanh_actor=True)),
        0.5 * task.steps,
        {
            "vehicle": vehicle,
            "references": task.references,
            "exact": task.exact,
            "reduction": reduction,
        },
    )


def _hosted(
    name: str, make: Callable[[], World], recipe: Recipe, solved: float | None
) -> Benchmark:
    return Benchmark(name, functools.partial(Hosted, make), recipe, solved, {})


def _for_few_pixels(recipe: Recipe) -> Recipe:
    return recipe._replace(
        schedule=recipe.schedule._replace(batch=64, evaluate_every=2000),
        sac=recipe.sac._replace(hidden=(128, 128), discount=0.95, target_rate=0.02),
        pixels=PixelSettings(filters=16, strides=(2,), features=32),
    )


def _from_suite(name: str, preset: Preset) -> Benchmark:
    domain, task, solved, steps, friction, repeat, pixels, skip_impacts = _SUITE[name]
    recipe, camera = _recipe(preset, *steps), Camera() if pixels else None
    if pixels and preset == "small":  # so small an image shows motion only over a longer time
        recipe, camera, repeat = _for_few_pixels(recipe), _CLOSE_UP, 8
    make = functools.partial(
        ControlSuiteWorld, domain, task, friction, repeat, camera, skip_impacts
    )
    return _hosted(name, make, recipe, solved)


def _from_gymnasium(name: str, preset: Preset) -> Benchmark:
    require_modules("gymnasium", extra="gym")
    from symtrack_ros.interop.gymnasium_world import GymnasiumWorld, reward_threshold
    from symtrack_ros.research.lunar_lander import lunar_lander

    recipe, env = _recipe(preset, 100_000), name.removeprefix(GYMNASIUM)
    if env == name:
        return _hosted(name, lunar_lander, recipe, 200.0)
    return _hosted(name, functools.partial(GymnasiumWorld, env), recipe, reward_threshold(env))


NAMED: dict[str, Callable[[str, Preset], Benchmark]] = {
    **dict.fromkeys(MANIPULATORS, _manipulator),
    **dict.fromkeys(_SUITE, _from_suite),
    "lunar-lander": _from_gymnasium,
}


def find_benchmark(
    name: str,
    preset: Preset = "small",
    reduction: str | None = None,
    references: References | None = None,
) -> Benchmark:
    """One that is named, any Gymnasium environment, or a tracking task."""
    make = _from_gymnasium if name.startswith(GYMNASIUM) else NAMED.get(name)
    if make and (reduction or references):
        raise SymtrackError(
            f"only a vehicle's task has reductions and references, and not {name:.60}"
        )
    if make:
        return make(name, preset)
    try:
        task = find_task(name, references or "planned")
    except SymtrackError as error:
        raise SymtrackError(f"{error}. Other tasks: {', '.join(NAMED)}, {GYMNASIUM}ID") from None
    return _tracking(task, preset, reduction or "reduced")
