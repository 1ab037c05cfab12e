"""Three-vectors and 3×3 matrices."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from symtrack_ros.geometry.scalar import Scalar, sqrt


class Vec3(NamedTuple):
    """Write the scalar on the right of a product: an array on the left would broadcast."""

    x: Scalar
    y: Scalar
    z: Scalar

    def __add__(self, other: Vec3) -> Vec3:  # type: ignore[override]
        return Vec3(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other: Vec3) -> Vec3:
        return Vec3(self.x - other.x, self.y - other.y, self.z - other.z)

    def __mul__(self, factor: Scalar) -> Vec3:
        return Vec3(self.x * factor, self.y * factor, self.z * factor)

    def scale(self, factors: Vec3) -> Vec3:
        """Each component times its own factor."""
        return Vec3(self.x * factors.x, self.y * factors.y, self.z * factors.z)

    def dot(self, other: Vec3) -> Scalar:
        return self.x * other.x + self.y * other.y + self.z * other.z

    def cross(self, other: Vec3) -> Vec3:
        x, y, z = self
        u, v, w = other
        return Vec3(y * w - z * v, z * u - x * w, x * v - y * u)

    def norm(self, floor: Scalar = 1e-9) -> Scalar:
        """The length, blended with `floor` so that it is positive and smooth at zero."""
        return sqrt(self.dot(self) + floor * floor)

    def unit(self) -> Vec3:
        return self * (1.0 / self.norm())

    def bounded(self, length: Scalar) -> Vec3:
        """The same direction: unchanged when short, and never longer than `length`."""
        return self * (length / self.norm(length))


class Mat3(NamedTuple):
    """A matrix by its columns. For an attitude they are the body's axes in the world."""

    x: Vec3
    y: Vec3
    z: Vec3

    @staticmethod
    def of(columns: ArrayLike) -> Mat3:
        return Mat3(*map(Vec3._make, np.array(columns, float).tolist()))

    def __matmul__(self, vector: Vec3) -> Vec3:
        (a, d, g), (b, e, h), (c, f, i) = self
        x, y, z = vector
        return Vec3(a * x + b * y + c * z, d * x + e * y + f * z, g * x + h * y + i * z)

    def project(self, vector: Vec3) -> Vec3:
        """The transpose times `vector`: for an attitude, from the world into the body."""
        (a, b, c), (d, e, f), (g, h, i) = self
        x, y, z = vector
        return Vec3(a * x + b * y + c * z, d * x + e * y + f * z, g * x + h * y + i * z)


ZERO = Vec3(0.0, 0.0, 0.0)
UP = Vec3(0.0, 0.0, 1.0)
