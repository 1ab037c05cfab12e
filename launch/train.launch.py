"""Train a policy."""

from launch import LaunchDescription
from symtrack_ros.nodes import graph, launching


def generate_launch_description() -> LaunchDescription:
    return launching.describe(graph.TrainingOptions, graph.training)
