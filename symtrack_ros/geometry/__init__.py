"""Vectors and rotations, written component by component.

A component is a Python float on the vehicle, a NumPy array over time in the planner, and a JAX
array over vehicles in training. One implementation is then fast in all three: a batch runs in
contiguous vector lanes, and `straight_line` turns the vehicle's step into bare arithmetic.
"""

from symtrack_ros.geometry.rotation import IDENTITY, Quaternion
from symtrack_ros.geometry.scalar import Array, Flags, Floats, Indices, Scalar, Scalars
from symtrack_ros.geometry.vector import UP, ZERO, Mat3, Vec3

__all__ = [
    "IDENTITY",
    "UP",
    "ZERO",
    "Array",
    "Flags",
    "Floats",
    "Indices",
    "Mat3",
    "Quaternion",
    "Scalar",
    "Scalars",
    "Vec3",
]
