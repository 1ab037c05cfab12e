"""Train a policy."""

from launch import LaunchDescription
from symtrack_ros.nodes.graphs import launching
from symtrack_ros.nodes.graphs.lone import TrainingOptions, training


def generate_launch_description() -> LaunchDescription:
    return launching.describe(TrainingOptions, training)
