"""SAC as one of the tracking MDP's learners, for `symtrack train`."""

from collections.abc import Callable
from typing import NamedTuple

from symtrack_ros.errors import SymtrackError
from symtrack_ros.learning.dense import Layers
from symtrack_ros.learning.mdp.task import Task
from symtrack_ros.learning.offpolicy.compiled import OffPolicyProgress, sac_on
from symtrack_ros.learning.offpolicy.loop import BLOCK, MOST_STEPS, Schedule
from symtrack_ros.learning.offpolicy.problem import Recipe
from symtrack_ros.learning.offpolicy.sac import SacSettings
from symtrack_ros.learning.offpolicy.tracking import Tracking, flown_layers
from symtrack_ros.learning.settings import DEFAULT_SIZES, Sizes
from symtrack_ros.symmetry.reversal import Tsda, decide

LOOKAHEAD = 2.5  # 1 / (1 − γ), in the task's response times


class VehicleSacSettings(NamedTuple):
    steps: int  # blocks of transitions
    vehicles: int
    hidden: tuple[int, ...]
    tsda: bool


def tracking_recipe(task: Task, sizes: Sizes = DEFAULT_SIZES["sac"]) -> Recipe:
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
    name = "sac"

    def __init__(
        self, task: Task, reduction: str, sizes: Sizes, choice: Tsda, on_note: Callable[[str], None]
    ) -> None:
        problem, recipe = Tracking(task, reduction), tracking_recipe(task, sizes)
        least, most = recipe.schedule.warm_up // BLOCK + 1, MOST_STEPS // BLOCK
        if not least <= sizes.steps <= most:
            raise SymtrackError(
                f"sac takes from {least} to {most} steps, each of {BLOCK} transitions"
            )
        recipe.schedule.check()  # before the measurement, which takes seconds to compile
        tsda, note = decide(choice, problem.feasibility())
        on_note(note)
        self.environment, self.samples = problem.flown, BLOCK
        self.settings = VehicleSacSettings(*sizes, tsda)
        training = sac_on(problem, recipe, tsda)
        self.begin, self.learn = training.begin, training.learn

    def actor(self, progress: OffPolicyProgress) -> Layers:
        return flown_layers(progress.student.state)
