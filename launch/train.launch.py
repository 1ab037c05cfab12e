"""Train a policy."""

from launch import LaunchDescription
from symtrack_ros.nodes.graphs import launching


def generate_launch_description() -> LaunchDescription:
    return launching.describe("train")
