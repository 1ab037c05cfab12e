"""Runs a graph as separate processes, where launch_ros is absent."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from symtrack_ros.nodes.graphs.graph import ROS_ARGUMENTS, Graph, NodeSpec


def start_node(graph: Graph, node: NodeSpec, folder: Path) -> subprocess.Popen[bytes]:
    """`folder` takes the node's parameter file."""
    file = folder / f"{node.name}.yaml"
    # JSON is YAML, and it quotes every string, so that a name such as "1" or "on" stays text.
    parameters = {"/**": {"ros__parameters": node.parameters}}
    file.write_text(json.dumps(parameters, ensure_ascii=False), encoding="utf-8")
    command = [sys.executable, "-m", f"symtrack_ros.nodes.{node.name}", "--ros-args"]
    command += [*ROS_ARGUMENTS, "-r", f"__ns:={graph.namespace}", "--params-file", str(file)]
    environment = graph.environment | {"SYMTRACK_RUNNER": str(os.getpid())}
    if str(Path.cwd()) not in sys.path:  # or a user's random.py would stand in for Python's
        environment["PYTHONSAFEPATH"] = "1"
    # Out of Ctrl-C's reach, which would print a traceback from a node that is still importing.
    return subprocess.Popen(command, env=environment, start_new_session=True)


def run(graph: Graph) -> str:
    """Run until a node exits, end the rest, and return the graph's conclusion."""
    processes: dict[str, subprocess.Popen[bytes]] = {}
    with tempfile.TemporaryDirectory() as folder:
        try:
            for node in graph.nodes:
                processes[node.name] = start_node(graph, node, Path(folder))
            while not (
                ended := [
                    n for n, p in processes.items() if p.poll() is not None and graph.ends_with(n)
                ]
            ):
                time.sleep(0.02)
        finally:
            end(list(processes.values()), graph.grace)
    return graph.outcome({name: processes[name].returncode for name in (*ended, *processes)})


def end(processes: list[subprocess.Popen[bytes]], grace: float = 20.0) -> None:
    for process in processes:
        process.terminate()
    try:
        for process in processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(grace)
    finally:  # also on a second Ctrl-C
        for process in processes:
            process.kill()
            process.wait()
