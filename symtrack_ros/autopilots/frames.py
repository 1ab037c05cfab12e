"""From the frames of PX4 and ArduPilot, with the world in NED and the body in FRD."""

from symtrack_ros.geometry import Quaternion, Scalar, Vec3

_NED_TO_ENU, _FLU_TO_FRD = Quaternion(0.5**0.5, 0.5**0.5, 0.0, 0.0), Quaternion(1.0, 0.0, 0.0, 0.0)


def from_ned(north: Scalar, east: Scalar, down: Scalar) -> Vec3:
    return Vec3(east, north, -down)


def flipped(x: Scalar, y: Scalar, z: Scalar) -> Vec3:
    """Between FRD and FLU."""
    return Vec3(x, -y, -z)


def attitude_from(w: Scalar, x: Scalar, y: Scalar, z: Scalar) -> Quaternion:
    return _NED_TO_ENU * Quaternion(x, y, z, w) * _FLU_TO_FRD
