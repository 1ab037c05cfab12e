"""Fly a real vehicle behind the supervisor, and record it. Nothing moves until it is armed."""

from launch import LaunchDescription
from symtrack_ros.nodes.graphs import launching


def generate_launch_description() -> LaunchDescription:
    return launching.describe("hardware")
