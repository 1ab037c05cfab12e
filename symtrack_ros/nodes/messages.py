"""Builds ROS messages. `logs.wire` reads them."""

from collections.abc import Iterable, Sequence
from typing import Any

from builtin_interfaces.msg import Duration, Time
from geometry_msgs.msg import PoseStamped, Transform, Twist, WrenchStamped
from nav_msgs.msg import Odometry, Path
from sensor_msgs.msg import JointState
from std_msgs.msg import Header
from trajectory_msgs.msg import (
    JointTrajectory,
    JointTrajectoryPoint,
    MultiDOFJointTrajectory,
    MultiDOFJointTrajectoryPoint,
)

from symtrack_ros.logs import wire
from symtrack_ros.vehicles.state import ACTION, ATTITUDE, RATE, VELOCITY, State

BODY_FRAME, WORLD_FRAME = "base_link", "world"
Row = Sequence[float]  # `STATE_COLUMNS`, then any action


def stamp(nanoseconds: int, kind: Any = Time) -> Any:
    sec, nanosec = divmod(nanoseconds, 1_000_000_000)
    return kind(sec=sec, nanosec=nanosec)


def _fill(target: Any, values: Row) -> None:
    for axis, value in zip("xyzw", values, strict=False):
        setattr(target, axis, value)


def fill_odometry(message: Odometry, state: State) -> None:
    """The twist goes in the body frame, as nav_msgs defines it."""
    pose, twist = message.pose.pose, message.twist.twist
    _fill(pose.position, state.position)
    _fill(pose.orientation, state.attitude)
    _fill(twist.linear, state.body_velocity())
    _fill(twist.angular, state.rate)


def reference_piece(
    header: Header, spacing: int, rows: Sequence[Row], channels: list[str]
) -> tuple[MultiDOFJointTrajectory, JointTrajectory]:
    """The states and the actions of rows that are `spacing` nanoseconds apart."""
    states = MultiDOFJointTrajectory(header=header, joint_names=[BODY_FRAME])
    actions = JointTrajectory(header=header, joint_names=channels)
    for index, row in enumerate(rows):
        pose, twist, offset = Transform(), Twist(), stamp(index * spacing, Duration)
        _fill(pose.translation, row[:3])
        _fill(pose.rotation, row[ATTITUDE])
        _fill(twist.linear, row[VELOCITY])
        _fill(twist.angular, row[RATE])
        states.points.append(
            MultiDOFJointTrajectoryPoint(
                transforms=[pose], velocities=[twist], time_from_start=offset
            )
        )
        actions.points.append(JointTrajectoryPoint(effort=row[ACTION], time_from_start=offset))
    return states, actions


def fill_command(message: JointState, values: Row) -> None:
    """`message.name` must hold the channels."""
    rates = [wire.is_rate(name) for name in message.name]
    if any(rates):
        message.velocity = [value * rate for value, rate in zip(values, rates, strict=True)]
        values = [value * (not rate) for value, rate in zip(values, rates, strict=True)]
    message.effort = values


def wrench(time: Time, values: Row) -> WrenchStamped:
    message = WrenchStamped(header=Header(stamp=time, frame_id=BODY_FRAME))
    _fill(message.wrench.force, values[:3])
    _fill(message.wrench.torque, values[3:])
    return message


def path(header: Header, rows: Iterable[Row]) -> Path:
    message = Path(header=header)
    for row in rows:
        point = PoseStamped(header=header)
        _fill(point.pose.position, row[:3])
        _fill(point.pose.orientation, row[ATTITUDE])
        message.poses.append(point)
    return message
