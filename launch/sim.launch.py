"""Fly a mission in PyBullet, on this machine and in a ROS domain of its own, and report on it."""

from launch import LaunchDescription
from symtrack_ros.nodes.graphs import launching


def generate_launch_description() -> LaunchDescription:
    return launching.describe("sim")
