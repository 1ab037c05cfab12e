"""What the messages mean. These readers serve rclpy's messages, and `cdr`'s batches of them."""

import math
from typing import Any

from symtrack_ros.vehicles.state import is_usable

ODOMETRY, COMMAND = "odometry", "command"
REFERENCE, REFERENCE_ACTION = "reference", "reference_action"
DIAGNOSTICS, PLANNED_PATH = "diagnostics", "planned_path"
SUPERVISOR_STATUS, SENT_COMMAND = "supervisor/status", "supervisor/command"
SUPERVISOR_REFERENCE, SETUP = "supervisor/reference", "setup"
PLAN_DURATION, PLAN_ELAPSED = "duration s", "elapsed s"  # keys of the planner's diagnostics


def seconds(stamp: Any) -> float:
    """Of a Time or a Duration."""
    return stamp.sec + 1e-9 * stamp.nanosec


def pose_columns(position: Any, attitude: Any) -> list[float]:
    return [position.x, position.y, position.z, attitude.x, attitude.y, attitude.z, attitude.w]


def state_columns(position: Any, attitude: Any, twist: Any) -> list[float]:
    if twist is None:
        return [*pose_columns(position, attitude), *[math.nan] * 6]
    linear, angular = twist.linear, twist.angular
    return [
        *pose_columns(position, attitude),
        *(linear.x, linear.y, linear.z),
        *(angular.x, angular.y, angular.z),
    ]


def odometry_columns(odometry: Any) -> list[float]:
    """As sent, with the velocity in the body frame."""
    pose = odometry.pose.pose
    return state_columns(pose.position, pose.orientation, odometry.twist.twist)


def point_times(trajectory: Any) -> list[float]:
    start = seconds(trajectory.header.stamp)
    return [start + seconds(point.time_from_start) for point in trajectory.points]


def reference_columns(trajectory: Any) -> list[list[float]]:
    """`STATE_COLUMNS` for each point: linear velocity in the world, angular in the body."""
    parts = (
        (p.transforms[0], p.velocities[0] if p.velocities else None) for p in trajectory.points
    )
    return [state_columns(pose.translation, pose.rotation, twist) for pose, twist in parts]


def reference_rows(
    states: Any, actions: Any, channels: list[str]
) -> tuple[list[float], list[list[float]]]:
    """The times and rows of one piece. A malformed one raises ValueError."""
    times = point_times(states)
    if list(actions.joint_names) != channels or any(
        len(p.effort) != len(channels) for p in actions.points
    ):
        raise ValueError(f"its actions must be the efforts of {', '.join(channels)}")
    if not times or times != point_times(actions) or times != sorted(set(times)):
        raise ValueError("its states and actions must have the same, increasing times")
    if not all(point.transforms and point.velocities for point in states.points):
        raise ValueError("each point needs a transform and a velocity")
    pairs = zip(reference_columns(states), actions.points, strict=True)
    rows = [[*columns, *point.effort] for columns, point in pairs]
    if not all(map(is_usable, rows)):
        raise ValueError("it must be finite, with unit quaternions")
    return times, rows


def is_rate(channel: str) -> bool:
    return channel.endswith("_rate")


def command_values(command: Any) -> list[float]:
    """Forces and torques travel as `effort`, and body rates as `velocity`."""
    return [
        (command.velocity if is_rate(name) else command.effort)[index]
        for index, name in enumerate(command.name)
    ]


def command_or_nan(command: Any, channels: list[str]) -> list[float]:
    """`command_values`, or NaN if the message is not a whole command of these channels."""
    try:
        return command_values(command) if list(command.name) == channels else [math.nan]
    except IndexError:
        return [math.nan]


def status_values(diagnostics: Any) -> dict[str, str]:
    return {each.key: each.value for status in diagnostics.status for each in status.values}


def wants_mission(status: dict[str, str]) -> bool:
    """Of a supervisor."""
    return status.get("state") == "track" or status.get("detail") == "joining"


def policy_in(setup: dict[str, Any]) -> dict[str, Any]:
    """`Policy.identity` of the policy that flew, if a node told it."""
    policies = (told.get("policy") for told in setup.values())
    return next((each for each in policies if isinstance(each, dict) and "sha256" in each), {})
