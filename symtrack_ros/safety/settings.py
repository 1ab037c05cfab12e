"""What an operator can set of the supervisor."""

from collections.abc import Sequence
from typing import ClassVar

import pydantic
from pydantic import Field

from symtrack_ros.files import Schema, Triple


class Safeguards(Schema):
    check_fence: ClassVar[bool] = True

    takeoff_height: float = Field(1.0, ge=0.2, le=50, description="m above where it stands")
    fence_min: Triple = Field(
        (-2.0, -2.0, -1.0), description="m; it brakes rather than leave this box"
    )
    fence_max: Triple = Field((2.0, 2.0, 2.5), description="m, the box's other corner")
    max_error: float = Field(
        0.5,
        gt=0,
        description="m off the reference at which it holds; at 0.3 of it the policy is out",
    )
    hold_time: float = Field(
        3.0, ge=0, description="s that it holds after a fault, before it lands"
    )
    max_ground: float = Field(0.25, description="m; a Crazyflie above this z is not armed")
    yaw_gain: float = Field(2.0, gt=0, le=20, description="1/s, from heading error to yaw rate")

    @pydantic.model_validator(mode="after")
    def _check_fence(self) -> "Safeguards":
        if self.check_fence and any(
            low >= high for low, high in zip(self.fence_min, self.fence_max, strict=True)
        ):
            raise ValueError("fence_min must be below fence_max in each of x, y and z")
        return self

    def inside(self, point: Sequence[float]) -> bool:
        return all(
            a <= x <= b for a, x, b in zip(self.fence_min, point, self.fence_max, strict=False)
        )
