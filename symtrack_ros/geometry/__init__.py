"""Vectors and rotations, written component by component.

A component is a Python float on the vehicle, a NumPy array over time in the planner, and a JAX
array over vehicles in training. The same code is then fast in all three: no per-call NumPy
overhead on the vehicle, and contiguous vector lanes in a batch. Batch axes always come last.
"""

from symtrack_ros.geometry.rotation import IDENTITY, Quaternion
from symtrack_ros.geometry.scalar import Array, Scalar
from symtrack_ros.geometry.vector import UP, ZERO, Mat3, Vec3

__all__ = ["IDENTITY", "UP", "ZERO", "Array", "Mat3", "Quaternion", "Scalar", "Vec3"]
