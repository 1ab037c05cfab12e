"""The time-reversal study's tasks by name. Other libraries' simulators are imported on use."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from symtrack_ros.errors import SymtrackError, require_modules
from symtrack_ros.interop.control_suite import Camera, ControlSuiteWorld
from symtrack_ros.learning.mdp.paper import find_task
from symtrack_ros.learning.mdp.task import References
from symtrack_ros.learning.offpolicy.benchmarks import (
    Benchmark,
    Preset,
    manipulator,
    recipe_of,
    tracking,
)
from symtrack_ros.learning.offpolicy.hosted import Hosted, World
from symtrack_ros.learning.offpolicy.manipulator import MANIPULATORS
from symtrack_ros.learning.offpolicy.problem import Recipe
from symtrack_ros.learning.offpolicy.sight import PixelSettings

GYMNASIUM = "gym:"  # before any environment's id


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
    "walker-stand": _Suite("walker", "stand", 800.0, (100_000, 500_000), repeat=2),
    "walker-run": _Suite("walker", "run", 600.0, (100_000, 500_000), repeat=2),
}


def _benchmark(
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
    recipe, camera = recipe_of(preset, *steps), Camera() if pixels else None
    if pixels and preset == "small":  # so small an image shows motion only over a longer time
        recipe, camera, repeat = _for_few_pixels(recipe), _CLOSE_UP, 8
    make = functools.partial(
        ControlSuiteWorld, domain, task, friction, repeat, camera, skip_impacts
    )
    return _benchmark(name, make, recipe, solved)


def _from_gymnasium(name: str, preset: Preset) -> Benchmark:
    require_modules("gymnasium", extra="gym")
    from symtrack_ros.interop.gymnasium_world import GymnasiumWorld, reward_threshold
    from symtrack_ros.interop.lunar_lander import lunar_lander

    recipe, env = recipe_of(preset, 100_000, 500_000), name.removeprefix(GYMNASIUM)
    if env == name:
        return _benchmark(name, lunar_lander, recipe, 200.0)
    return _benchmark(name, functools.partial(GymnasiumWorld, env), recipe, reward_threshold(env))


NAMED: dict[str, Callable[[str, Preset], Benchmark]] = {
    **dict.fromkeys(MANIPULATORS, manipulator),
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
    return tracking(task, preset, reduction or "reduced")
