"""A graph as a launch description. Only the launch files import this, as it needs launch_ros.

`ros2` runs on the system's Python, even in a virtual environment. So this imports none of
symtrack's libraries, and asks `builder`, which runs on the Python that built the package.
"""

import functools
import json
import subprocess
from collections.abc import Callable
from typing import Any

from launch.actions import DeclareLaunchArgument, EmitEvent, LogInfo, OpaqueFunction
from launch.events.process import ShutdownProcess
from launch_ros.actions import Node
from launch_ros.substitutions import ExecutableInPackage
from launch_ros.utilities import prefix_namespace

from launch import LaunchContext, LaunchDescription
from symtrack_ros.errors import SymtrackError

PACKAGE = "symtrack_ros"


class _Builder:
    """It ends when its input closes, as when the launch does."""

    def __init__(self, file: str) -> None:
        path = ExecutableInPackage("symtrack_builder", PACKAGE).perform(LaunchContext())
        self.process: Any = subprocess.Popen(
            [path, file], stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        self.arguments = self.ask(None)

    def ask(self, question: object) -> Any:
        self.process.stdin.write(json.dumps(question).encode() + b"\n")
        self.process.stdin.flush()
        if not (line := self.process.stdout.readline()):
            raise SymtrackError(
                "symtrack_builder failed. Run colcon with the Python that has symtrack's "
                "libraries, as `python -m colcon build`"
            )
        if "error" in (reply := json.loads(line)):
            raise SymtrackError(reply["error"])  # which makes `ros2 launch` exit non-zero
        return reply["answer"]


@functools.cache
def _arguments(file: str) -> dict[str, list[str]]:
    with (builder := _Builder(file)).process:
        return builder.arguments


def describe(file: str) -> LaunchDescription:
    """Of `FILE.launch.py`."""

    def start(context: LaunchContext) -> list[Any]:
        given = {name: context.launch_configurations[name] for name in _arguments(file)}
        pushed = context.launch_configurations.get("ros_namespace")  # by a file that includes ours
        given["namespace"] = prefix_namespace(pushed, given["namespace"] or None) or ""
        builder = _Builder(file)
        return _actions(builder.ask(given), builder.ask)

    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in _arguments(file).items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=start)])


def _actions(graph: dict[str, Any], conclude: Callable[[dict[str, int]], str]) -> list[Any]:
    statuses: dict[str, int] = {}  # in order of exit
    interrupted = False

    def on_exit(name: str, event: Any, context: LaunchContext) -> list[Any]:
        nonlocal interrupted
        interrupted |= context.is_shutdown and statuses.keys().isdisjoint(graph["ends_with"])
        statuses[name] = event.returncode
        if len(statuses) < len(nodes):
            going_on = context.is_shutdown or name not in graph["ends_with"]
            # Only its own nodes, as the launch may hold other vehicles' too.
            end = EmitEvent(event=ShutdownProcess(process_matcher=lambda node: node in nodes))
            return [] if going_on else [end]
        return [] if interrupted else [LogInfo(msg=conclude(statuses))]

    nodes = [
        Node(
            package=PACKAGE,
            executable=f"symtrack_{name}",
            namespace=graph["namespace"],
            parameters=[parameters],
            ros_arguments=graph["ros_arguments"],
            env=graph["environment"],
            output="screen",
            sigterm_timeout=str(graph["grace"]),
            on_exit=functools.partial(on_exit, name),
        )
        for name, parameters in graph["nodes"].items()
    ]
    return [LogInfo(msg=graph["announcement"]), *nodes]
