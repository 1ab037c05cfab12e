"""What a user may choose about a training run. This module does not import JAX."""

from typing import Literal, NamedTuple

from pydantic import Field

from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import Schema
from symtrack_ros.symmetry.catalog import find_reduction
from symtrack_ros.symmetry.reversal import Tsda
from symtrack_ros.vehicles import Multirotor, Vehicle
from symtrack_ros.vehicles.actions import command_channels


class Sizes(NamedTuple):
    steps: int
    vehicles: int
    hidden: tuple[int, ...]


DEFAULT_SIZES = {  # by learner; the empty name is the multirotor recipe
    "": Sizes(300, 64, (32, 32)),
    "gradient": Sizes(600, 64, (32, 32)),
    "ppo": Sizes(1000, 256, (64, 64)),
    "sac": Sizes(1200, 100, (64, 64)),
}
MDP_ONLY = {"learner", "reduction", "references", "tsda"}


class Settings(Schema):
    """A zero or an empty name is a default that depends on the vehicle: see `for_vehicle`."""

    action: str = Field("", description="rates for an autopilot; by default the vehicle's inputs")
    learner: Literal["", "gradient", "ppo", "sac"] = Field("", description="gradient, ppo or sac")
    tsda: Literal["", Tsda] = Field("", description="for sac: auto, force or off")
    reduction: str = Field("", description="reduced, unreduced, or another that the vehicle has")
    references: Literal["", "planned", "random"] = Field("", description="planned or random")
    seed: int = Field(0, ge=0, lt=2**32, description="the first random seed")
    seeds: int = Field(1, ge=1, le=64, description="how many seeds to train side by side")
    steps: int = Field(0, ge=0, le=1_000_000, description="of the learner; 0 is its default")
    vehicles: int = Field(0, ge=0, le=4096, description="flown at once, per seed; likewise")
    hidden: int = Field(0, ge=0, le=512, description="units in each of two layers; likewise")
    airframe_symmetry: bool = Field(True, description="make the network exactly equivariant")
    symmetry: str = Field("", description="a symmetry.json, in place of the geometry's group")
    scenario: str = Field("", description="a file that changes the recipe's scenarios or cost")
    max_error: float = Field(
        0.05, gt=0, description="m; the most that either law's median error may be"
    )

    def each_seed(self) -> range:
        return range(self.seed, self.seed + self.seeds)

    def for_vehicle(self, vehicle: Vehicle) -> "Settings":
        """With every default filled in. `learner` stays empty only for the multirotor recipe."""
        action = self.action or vehicle.action
        command_channels(vehicle, action)  # which refuses one that the vehicle does not take
        chosen: dict[str, object] = {"action": action}
        if self.tsda and self.learner != "sac":
            raise SymtrackError("TSDA needs a replay buffer: choose the learner sac")
        learner = ""
        if not isinstance(vehicle, Multirotor) or any(getattr(self, key) for key in MDP_ONLY):
            learner, reduction = self.learner or "gradient", self.reduction or "reduced"
            find_reduction(vehicle, reduction)
            if action != vehicle.action:
                raise SymtrackError(
                    "only the multirotor recipe trains for rate commands: "
                    "leave out the learner, the reduction and the references"
                )
            chosen |= {"reduction": reduction, "references": self.references or "planned"}
        if self.symmetry and (learner or not self.airframe_symmetry):
            raise SymtrackError(
                "a symmetry file is for the multirotor recipe's equivariant network"
            )
        if self.scenario and learner:
            raise SymtrackError("a scenario file is for the multirotor recipe")
        steps, vehicles, (hidden, _) = DEFAULT_SIZES[learner]
        sizes = {"steps": (1, steps), "vehicles": (16, vehicles), "hidden": (4, hidden)}
        for key, (least, default) in sizes.items():
            if 0 < getattr(self, key) < least:
                raise SymtrackError(f"{key} must be at least {least}")
            chosen[key] = getattr(self, key) or default
        return self.model_copy(update=chosen | {"learner": learner})
