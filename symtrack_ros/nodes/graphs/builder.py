"""Builds a launch file's graph, in the interpreter that has symtrack's libraries.

`symtrack_builder FILE` answers each line of JSON with one, in this order:
    null                      → each argument's default and description
    the arguments, as text    → the graph
    the nodes' exit statuses  → the conclusion
It stays for the whole launch, as it holds a simulation's domain.
"""

import contextlib
import json
import pkgutil
import sys
from collections.abc import Callable, Generator
from typing import Any

from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import SchemaT, validate
from symtrack_ros.nodes.graphs.graph import ROS_ARGUMENTS, Graph

_FILES = {  # the module, its options and what builds from them; only one is imported
    "sim": ("simulation", "SimulationOptions", "simulation"),
    "hardware": ("hardware", "HardwareOptions", "hardware"),
    "train": ("lone", "TrainingOptions", "training"),
    "record": ("lone", "RecordingOptions", "recording"),
}


def _answers(schema: type[SchemaT], build: Callable[[SchemaT], Graph]) -> Generator[Any, Any, None]:
    fields = schema.model_fields
    given = yield {
        name: (x.default if isinstance(x.default, str) else json.dumps(x.default), x.description)
        for name, x in fields.items()
    }
    for name, field in fields.items():
        if isinstance(field.default, tuple):
            given[name] = given[name].strip("[]").split(",")
    graph = build(validate(schema, given, "launch arguments"))
    statuses = yield {
        "nodes": dict(graph.nodes),
        "ends_with": [node.name for node in graph.nodes if graph.ends_with(node.name)],
        "ros_arguments": ROS_ARGUMENTS,
        "announcement": graph.opening(),
    } | {key: getattr(graph, key) for key in ("namespace", "environment", "grace")}
    yield graph.outcome(statuses)


def main() -> None:
    module, *names = _FILES[sys.argv[1]]
    answers = _answers(*(pkgutil.resolve_name(f"{__package__}.{module}:{name}") for name in names))
    for line in sys.stdin:
        try:
            with contextlib.redirect_stdout(sys.stderr):  # a plug-in may print
                reply = {"answer": answers.send(json.loads(line))}
        except (SymtrackError, OSError) as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), flush=True)
