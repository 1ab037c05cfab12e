"""A Kalman filter for a pose, its rate and an unmodelled acceleration, alike on three axes.

The covariance is carried along, so the gains are right at the start and after a gap too.
"""

from typing import NamedTuple

from symtrack_ros.geometry import ZERO, Mat3, Vec3


class Chain(NamedTuple):
    """Variances, in m or rad."""

    pose_noise: float  # of a measurement
    rate_noise: float
    first_acceleration: float  # of the estimate at the start
    drift: tuple[float, float, float]  # added to each of the three in a step

    def first_covariance(self) -> Mat3:
        return _diagonal(self.pose_noise, self.rate_noise, self.first_acceleration)

    def predict(self, covariance: Mat3, period: float) -> Mat3:
        def advanced(matrix: Mat3) -> Mat3:
            """(M Fᵀ)ᵀ, for the chain of integrators F."""
            pose, rate, acceleration = matrix
            columns = pose + rate * period, rate + acceleration * period, acceleration
            return Mat3(*map(Vec3._make, zip(*columns, strict=True)))

        pairs = zip(advanced(advanced(covariance)), _diagonal(*self.drift), strict=True)
        return Mat3(*(column + drift for column, drift in pairs))

    def correct(self, covariance: Mat3, pose: Vec3, rate: Vec3) -> tuple[Mat3, list[Vec3]]:
        """From the surprises in pose and rate: the new covariance, and the three corrections."""
        corrections = [ZERO, ZERO, ZERO]
        for index, (surprise, noise) in enumerate(
            [(pose, self.pose_noise), (rate, self.rate_noise)]
        ):
            column, left = covariance[index], surprise - corrections[index]
            gains = column * (1.0 / (column[index] + noise))
            corrections = [c + left * gain for c, gain in zip(corrections, gains, strict=True)]
            covariance = Mat3(*(c - column * k for c, k in zip(covariance, gains, strict=True)))
        return covariance, corrections


def _diagonal(x: float, y: float, z: float) -> Mat3:
    return Mat3(Vec3(x, 0.0, 0.0), Vec3(0.0, y, 0.0), Vec3(0.0, 0.0, z))
