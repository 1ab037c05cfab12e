"""What a user may choose about a training run. This module does not import JAX."""

from typing import Annotated

import pydantic

from symtrack_ros.files import Positive, Schema
from symtrack_ros.vehicles.actions import ActionName


class Settings(Schema):
    action: ActionName = "rotors"
    seed: Annotated[int, pydantic.Field(ge=0)] = 0
    seed_count: Annotated[int, pydantic.Field(ge=1, le=64)] = 1
    steps: Annotated[int, pydantic.Field(ge=1, le=1_000_000)] = 600
    vehicles: Annotated[int, pydantic.Field(ge=16, le=4096)] = 64  # flown at once, per seed
    hidden: Annotated[int, pydantic.Field(ge=4, le=512)] = 32  # units in each of two layers
    airframe_symmetry: bool = True
    max_error: Positive = 0.05  # m: a policy whose median error is larger has not learned

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.seed_count)
