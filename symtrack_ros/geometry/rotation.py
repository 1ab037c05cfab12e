"""SO(3) as unit quaternions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from symtrack_ros.geometry.scalar import Scalar, atan2, select, sin_cos, sqrt
from symtrack_ros.geometry.vector import Mat3, Vec3


class Quaternion(NamedTuple):
    """Hamilton convention, scalar last. An attitude takes body vectors to the world."""

    x: Scalar
    y: Scalar
    z: Scalar
    w: Scalar

    @staticmethod
    def exp(rotation_vector: Vec3) -> Quaternion:
        angle = rotation_vector.norm()
        sin, cos = sin_cos(0.5 * angle)
        return Quaternion._make((*(rotation_vector * (sin / angle)), cos))

    @staticmethod
    def from_euler(roll: Scalar, pitch: Scalar, yaw: Scalar) -> Quaternion:
        """Yaw about z, then pitch about the new y, then roll about the new x."""
        x, y, z = Vec3(roll, 0.0, 0.0), Vec3(0.0, pitch, 0.0), Vec3(0.0, 0.0, yaw)
        return Quaternion.exp(z) * Quaternion.exp(y) * Quaternion.exp(x)

    @staticmethod
    def from_matrix(matrix: Mat3) -> Quaternion:
        """Each row of 4 q qᵀ is a multiple of q; the one with the largest diagonal is safe."""
        (xx, yx, zx), (xy, yy, zy), (xz, yz, zz) = matrix
        row_x = (1.0 + xx - yy - zz, xy + yx, xz + zx, zy - yz)
        row_y = (xy + yx, 1.0 - xx + yy - zz, yz + zy, xz - zx)
        row_z = (xz + zx, yz + zy, 1.0 - xx - yy + zz, yx - xy)
        row_w = (zy - yz, xz - zx, yx - xy, 1.0 + xx + yy + zz)
        lower, x_over_y, z_over_w = zz < 0.0, xx > yy, xx < -yy
        row = (
            select(lower, select(x_over_y, x, y), select(z_over_w, z, w))
            for x, y, z, w in zip(row_x, row_y, row_z, row_w, strict=True)
        )
        return Quaternion(*row).normalized()

    def __mul__(self, other: Quaternion) -> Quaternion:  # type: ignore[override]
        x, y, z, w = self
        a, b, c, d = other
        return Quaternion(
            w * a + x * d + y * c - z * b,
            w * b + y * d + z * a - x * c,
            w * c + z * d + x * b - y * a,
            w * d - x * a - y * b - z * c,
        )

    def inverse(self) -> Quaternion:
        return Quaternion(-self.x, -self.y, -self.z, self.w)

    def normalized(self) -> Quaternion:
        x, y, z, w = self
        k = 1.0 / sqrt(x * x + y * y + z * z + w * w)
        return Quaternion(x * k, y * k, z * k, w * k)

    def turned(self, small_rotation: Vec3) -> Quaternion:
        """`self * exp(small_rotation)` to fifth order in the angle, without trigonometry."""
        half_tangent = small_rotation * (0.5 + small_rotation.dot(small_rotation) * (1 / 24))
        return (self * Quaternion._make((*half_tangent, 1.0))).normalized()

    def sine_vector(self) -> Vec3:
        """The axis times the sine of the angle: `log` for small angles, and smooth everywhere."""
        k = 2.0 * self.w
        return Vec3(self.x * k, self.y * k, self.z * k)

    def chord(self) -> Vec3:
        """The axis times 2 sin(angle / 2), the short way: `log` without trigonometry."""
        return Vec3(self.x, self.y, self.z) * select(self.w < 0.0, -2.0, 2.0)

    def log(self) -> Vec3:
        """The shortest rotation vector."""
        axis = Vec3(self.x, self.y, self.z)
        sine, sign = axis.norm(), select(self.w < 0.0, -1.0, 1.0)
        return axis * (2.0 * sign * atan2(sine, sign * self.w) / sine)

    def continuous(self) -> Quaternion:
        """A NumPy series with no jump from q to −q, so that it can be interpolated."""
        series = np.array(self)
        overlaps = series[:, 1:] * series[:, :-1]
        jumps = overlaps.sum(axis=0) < 0
        series[:, 1:] *= (-1.0) ** np.cumsum(jumps)
        return Quaternion(*series)

    def matrix(self) -> Mat3:
        x, y, z, w = self
        x2, y2, z2 = x + x, y + y, z + z
        xx, yy, zz, xy, xz, yz = x * x2, y * y2, z * z2, x * y2, x * z2, y * z2
        wx, wy, wz = w * x2, w * y2, w * z2
        return Mat3(
            Vec3(1.0 - yy - zz, xy + wz, xz - wy),
            Vec3(xy - wz, 1.0 - xx - zz, yz + wx),
            Vec3(xz + wy, yz - wx, 1.0 - xx - yy),
        )


IDENTITY = Quaternion(0.0, 0.0, 0.0, 1.0)
