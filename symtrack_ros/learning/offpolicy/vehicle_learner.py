"""SAC as one of the tracking MDP's learners, for `symtrack train`."""

from typing import NamedTuple

from symtrack_ros.geometry import Array
from symtrack_ros.learning.dense import Layers
from symtrack_ros.learning.mdp.task import Task
from symtrack_ros.learning.offpolicy.compiled import Progress, sac_on
from symtrack_ros.learning.offpolicy.loop import BLOCK, Schedule
from symtrack_ros.learning.offpolicy.problem import Recipe
from symtrack_ros.learning.offpolicy.sac import SacSettings
from symtrack_ros.learning.offpolicy.tracking import Tracking, flown_layers

LOOKAHEAD = 2.5  # 1 / (1 − γ), in the task's response times


class SacSizes(NamedTuple):
    steps: int = 1200  # blocks of transitions
    vehicles: int = 100
    hidden: tuple[int, ...] = (64, 64)
    tsda: bool = False


def tracking_recipe(task: Task, sizes: SacSizes = SacSizes()) -> Recipe:  # noqa: B008
    """Costs span orders of magnitude, and a lost vehicle's would drown out the rest."""
    share = task.vehicle.period / (LOOKAHEAD * task.response_time)
    schedule = Schedule(sizes.steps * BLOCK, sizes.vehicles, updates=max(1, sizes.vehicles // 2))
    settings = SacSettings(
        sizes.hidden,
        discount=1.0 - share,
        rate=3e-3,
        temperature=0.01,
        temperature_rate=1e-3,
        entropy=-2.0,
        reward_scale=5.0 * share,  # so that a perfect flight is worth 5 at any control rate
        largest_error=0.05,
        anneal=True,
        tanh_actor=True,
    )
    return Recipe(schedule, settings)


class VehicleSac:
    name, elementwise = "sac", False

    def __init__(self, problem: Tracking, settings: SacSizes) -> None:
        self.environment, self.settings, self.samples = problem.flown, settings, BLOCK
        self._training = sac_on(problem, tracking_recipe(problem.task, settings), settings.tsda)

    def begin(self, key: Array) -> Progress:
        return self._training.begin(key)

    def learn(self, progress: Progress, key: Array) -> tuple[Progress, Array]:
        return self._training.learn(progress, key)

    def actor(self, progress: Progress) -> Layers:
        return flown_layers(progress.student.state)
