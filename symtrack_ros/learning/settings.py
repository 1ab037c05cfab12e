"""What a user may choose about a training run. This module does not import JAX."""

from pydantic import Field

from symtrack_ros.files import Schema
from symtrack_ros.vehicles.actions import ActionName


class Settings(Schema):
    action: ActionName = Field("rotors", description="rotors, or rates for an autopilot")
    seed: int = Field(0, ge=0, lt=2**32, description="the first random seed")
    seeds: int = Field(1, ge=1, le=64, description="how many seeds to train side by side")
    steps: int = Field(300, ge=1, le=1_000_000, description="optimiser steps")
    vehicles: int = Field(64, ge=16, le=4096, description="vehicles flown at once, per seed")
    hidden: int = Field(32, ge=4, le=512, description="units in each of the two hidden layers")
    airframe_symmetry: bool = Field(True, description="make the network exactly equivariant")
    max_error: float = Field(
        0.05, gt=0, description="m; a policy with a larger median error has not learned"
    )

    def each_seed(self) -> range:
        return range(self.seed, self.seed + self.seeds)
