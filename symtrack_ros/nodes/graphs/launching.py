"""A graph as a launch description. Only the launch files import this, as it needs launch_ros."""

import json
from collections.abc import Callable
from typing import Any

from launch.actions import DeclareLaunchArgument, EmitEvent, LogInfo, OpaqueFunction
from launch.events.process import ShutdownProcess
from launch_ros.actions import Node
from launch_ros.utilities import prefix_namespace

from launch import LaunchContext, LaunchDescription
from symtrack_ros.files import SchemaT, validate
from symtrack_ros.nodes.graphs.graph import ROS_ARGUMENTS, Graph


def describe(schema: type[SchemaT], build: Callable[[SchemaT], Graph]) -> LaunchDescription:
    """Each field of `schema` becomes a launch argument."""
    fields = schema.model_fields

    def start(context: LaunchContext) -> list[Any]:
        given: dict[str, Any] = {name: context.launch_configurations[name] for name in fields}
        for name, field in fields.items():
            if isinstance(field.default, tuple):
                given[name] = given[name].strip("[]").split(",")
        pushed = context.launch_configurations.get("ros_namespace")  # by a file that includes ours
        given["namespace"] = prefix_namespace(pushed, given["namespace"] or None) or ""
        return _actions(build(validate(schema, given, "launch arguments")))

    arguments = [
        DeclareLaunchArgument(
            name,
            default_value=field.default
            if isinstance(field.default, str)
            else json.dumps(field.default),
            description=field.description,
        )
        for name, field in fields.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=start)])


def _actions(graph: Graph) -> list[Any]:
    statuses: dict[str, int] = {}  # in order of exit
    interrupted = False

    def on_exit(name: str) -> Callable[[Any, LaunchContext], list[Any]]:
        def handle(event: Any, context: LaunchContext) -> list[Any]:
            nonlocal interrupted
            interrupted = interrupted or (
                context.is_shutdown and not any(map(graph.ends_with, statuses))
            )
            statuses[name] = event.returncode
            if len(statuses) < len(graph.nodes):
                going_on = context.is_shutdown or not graph.ends_with(name)
                # Only its own nodes, as the launch may hold other vehicles' too.
                end = EmitEvent(event=ShutdownProcess(process_matcher=lambda node: node in nodes))
                return [] if going_on else [end]
            # A SymtrackError from here makes `ros2 launch` exit non-zero.
            return [] if interrupted else [LogInfo(msg=graph.outcome(statuses))]

        return handle

    nodes = [
        Node(
            package="symtrack_ros",
            executable=f"symtrack_{node.name}",
            namespace=graph.namespace,
            parameters=[node.parameters],
            ros_arguments=ROS_ARGUMENTS,
            env=graph.environment,
            output="screen",
            sigterm_timeout=str(graph.grace),
            on_exit=on_exit(node.name),
        )
        for node in graph.nodes
    ]
    return [LogInfo(msg=graph.announcement), *nodes]
