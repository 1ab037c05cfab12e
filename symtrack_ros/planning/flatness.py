"""Differential flatness: from a curve and its derivatives to a vehicle's states and actions.

A multirotor's yaw is the turn about its own z axis that follows the shortest tilt from level, which
is singular only upside down. Mellinger and Kumar's is singular at 90° of pitch.
Drag, angular drag and translational lift are accounted for; rotor lag is left to the controller.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symtrack_ros.geometry import UP, ZERO, Array, Mat3, Quaternion, Scalar, Vec3
from symtrack_ros.geometry.scalar import dot, sin_cos
from symtrack_ros.geometry.straight_line import straight_line
from symtrack_ros.vehicles import Multirotor, Vehicle
from symtrack_ros.vehicles.base import GRAVITY
from symtrack_ros.vehicles.rotors import Model, Wrench, air_force, resisting_torque, thrusts_for
from symtrack_ros.vehicles.state import Reference, State

_Jet = tuple[Vec3, Vec3, Vec3]  # a vector and its first two time derivatives


class Flat(NamedTuple):
    """The flat outputs and their derivatives, in the world frame."""

    position: Vec3
    velocity: Vec3
    acceleration: Vec3
    jerk: Vec3
    snap: Vec3
    yaw: Scalar
    yaw_rate: Scalar
    yaw_acceleration: Scalar

    @staticmethod
    def from_derivatives(derivatives: Array) -> "Flat":
        """From five rows, position to snap, each of x, y, z and yaw."""
        return Flat._make(
            [*(Vec3(*row[:3]) for row in derivatives), *(row[3] for row in derivatives[:3])]
        )


def attitude_along(derivatives: Array) -> tuple[Quaternion, Vec3, Vec3]:
    """The attitude, body rate and angular acceleration of a curve: its yaw, then its quaternion.

    The quaternion is the curve's columns after the fourth, if it has them, of any length but zero.
    """
    yaw, yaw_rate, yaw_acceleration = (row[3] for row in derivatives[:3])
    heading = Quaternion.exp(UP * yaw)
    if len(derivatives[0]) == 4:
        return heading, UP * yaw_rate, UP * yaw_acceleration
    q, slope, bend = (Quaternion(*row[4:]) for row in derivatives[:3])
    factor = 2.0 / dot(q, q)
    rate = Vec3(*(q.inverse() * slope)[:3]) * factor
    acceleration = (Vec3(*(q.inverse() * bend)[:3]) - rate * dot(q, slope)) * factor
    up = q.normalized().matrix().project(UP)
    return (
        heading * q.normalized(),
        rate + up * yaw_rate,
        acceleration + up * yaw_acceleration - rate.cross(up) * yaw_rate,
    )


@functools.singledispatch
def reference_along(vehicle: Vehicle, derivatives: Array) -> Reference:
    """`derivatives` are five rows, position to snap, each of x, y, z, yaw and perhaps a quaternion.

    A vehicle takes the curve's attitude, unless its kind registers a function of its own here.
    """
    flat = Flat.from_derivatives(derivatives)
    attitude, rate, angular_acceleration = attitude_along(derivatives)
    state = vehicle.confine(State(flat.position, attitude, flat.velocity, rate))
    wanted = flat.acceleration, angular_acceleration if vehicle.turns else ZERO
    return Reference(state, vehicle.action_for(state, wanted))


@reference_along.register
def _(vehicle: Multirotor, derivatives: Array) -> Reference:
    return reference_from_flat(Model.of(vehicle), Flat.from_derivatives(derivatives))


def rows_along(vehicle: Vehicle, columns: int) -> Callable[[Array], Array]:
    """`reference_along` for NumPy, without the terms that this vehicle's zeros cancel.

    It takes (5, columns, n), and gives a row for each of `STATE_COLUMNS` and each input.
    """
    traced = straight_line(
        lambda derivatives: (reference_along(vehicle, derivatives),),
        np.zeros((5, columns)).tolist(),
        arrays=True,
    )

    def rows(derivatives: Array) -> Array:
        (values,) = traced([column for order in derivatives for column in order])
        table = np.empty((len(values), derivatives.shape[2]))
        for row, value in zip(table, values, strict=True):
            row[:] = value
        return table

    return rows


def reference_from_flat(model: Model, flat: Flat, level_heading: bool = False) -> Reference:
    """A multirotor's. Undefined in free fall.

    With `level_heading` the yaw is Mellinger and Kumar's, as in RotorPy: the body's y axis is
    perpendicular to a heading that stays level. The two differ by about half of roll × pitch.
    """
    lifting = flat.acceleration._replace(z=flat.acceleration.z + GRAVITY)
    sin, cos = sin_cos(flat.yaw)
    forward, left = Vec3(cos, sin, 0.0), Vec3(-sin, cos, 0.0)
    turn = flat.yaw_rate
    heading = forward, left * turn, left * flat.yaw_acceleration - forward * (turn * turn)
    # Rotors cannot push sideways, so body x is normal to one vector and body y to two.
    normal_to_x, normal_to_y = _forces_across(model, flat, lifting)
    if not level_heading:
        heading = _tilted(heading, normal_to_y)
    y_axis = normal_to_y[0].cross(heading[0]).unit()
    x_axis = y_axis.cross(normal_to_x[0]).unit()
    axes = Mat3(x_axis, y_axis, x_axis.cross(y_axis))

    # Those three components stay zero, which fixes the body rate and its derivative.
    jets = [[axes.project(term) for term in jet] for jet in (normal_to_x, normal_to_y, heading)]
    a, b, c = (jet[0] for jet in jets)

    def turning(da: Vec3, db: Vec3, dc: Vec3) -> Vec3:
        """The w with (w × a).x = da.x, (w × b).y = db.y and (w × c).y = dc.y."""
        determinant = b.z * c.x - b.x * c.z
        z = (b.z * dc.y - c.z * db.y) / determinant
        return Vec3((b.x * dc.y - c.x * db.y) / determinant, (da.x + z * a.y) / a.z, z)

    rate = turning(*(jet[1] for jet in jets))
    angular_acceleration = turning(
        *(second + rate.cross(rate.cross(value) - first * 2.0) for value, first, second in jets)
    )
    thrust = model.mass * lifting.dot(axes.z) - air_force(model, axes.project(flat.velocity)).z
    torque = model.inertia @ angular_acceleration + resisting_torque(model, rate)
    state = State(flat.position, Quaternion.from_matrix(axes), flat.velocity, rate)
    return Reference(state, thrusts_for(model, Wrench(thrust, torque)))


def _tilted(heading: _Jet, force: _Jet) -> _Jet:
    """The heading after the shortest turn from up to `force`, less some multiple of `force`."""
    (f, f_1, f_2), (b, b_1, b_2) = heading, force
    size = b.norm()
    size_1 = b.dot(b_1) / size
    size_2 = (b_1.dot(b_1) + b.dot(b_2) - size_1 * size_1) / size
    reach, reach_1, reach_2 = size + b.z, size_1 + b_1.z, size_2 + b_2.z
    dip = f.dot(b) / reach
    dip_1 = (f_1.dot(b) + f.dot(b_1) - dip * reach_1) / reach
    bend = f_2.dot(b) + 2.0 * (f_1.dot(b_1) - dip_1 * reach_1) + f.dot(b_2) - dip * reach_2
    return f._replace(z=-dip), f_1._replace(z=-dip_1), f_2._replace(z=-bend / reach)


def _forces_across(model: Model, flat: Flat, lifting: Vec3) -> tuple[_Jet, _Jet]:
    """The specific force that the rotors must supply, with the drag of body x and of body y."""
    v, a, j = flat.velocity, flat.acceleration, flat.jerk
    speed = v.norm(1e-3)
    speed_1 = v.dot(a) / speed
    speed_2 = (a.dot(a) + v.dot(j) - speed_1 * speed_1) / speed

    def with_drag(linear: Scalar, quadratic: Scalar) -> _Jet:
        k = quadratic / model.mass
        d, d_1, d_2 = linear / model.mass + k * speed, k * speed_1, k * speed_2
        return lifting + v * d, j + a * d + v * d_1, flat.snap + j * d + a * (2.0 * d_1) + v * d_2

    linear, quadratic = model.drag, model.quadratic_drag
    return with_drag(linear.x, quadratic.x), with_drag(linear.y, quadratic.y)
