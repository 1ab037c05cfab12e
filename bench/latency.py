"""Odometry out to command back over DDS, for the controller and for an empty echo node.

The planner runs in both cases, and the controller flies a policy trained for that rate.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bench.common import ROOT, Rows, in_processes, train
from symtrack_ros.nodes import isolation
from symtrack_ros.nodes.graphs import runner
from symtrack_ros.nodes.graphs.graph import Graph, NodeSpec
from symtrack_ros.planning.mission import load_mission
from symtrack_ros.planning.planner import plan_mission
from symtrack_ros.vehicles.description import load_vehicle
from symtrack_ros.vehicles.state import State

SECONDS, ROUNDS = 10.0, 2


def round_trips(rate: int) -> list[float]:
    """Play the figure-eight's own states as odometry, and time the answers."""
    import rclpy
    from nav_msgs.msg import Odometry
    from sensor_msgs.msg import JointState

    from symtrack_ros.nodes import messages, runtime

    rclpy.init()
    node, executor, delays = rclpy.create_node("probe"), runtime.Executor(), []
    executor.add_node(node)
    plan = plan_mission(load_mission("figure_eight"), load_vehicle("crazyflie"))
    rows = plan.sample(np.arange(SECONDS * rate + 2) / rate - 0.2).tolist()
    message, publisher = Odometry(), node.create_publisher(Odometry, "odometry", runtime.STREAM)
    step, sent_at = 0, 0.0

    def send() -> None:
        nonlocal step, sent_at
        step += 1
        messages.fill_odometry(message, State.from_columns(rows[min(step, len(rows) - 1)][:13]))
        message.header.stamp = messages.stamp(step * 10**9 // rate)
        sent_at = time.perf_counter()
        publisher.publish(message)

    def receive(command: JointState) -> None:
        now = time.perf_counter()
        late = (message.header.stamp.nanosec - command.header.stamp.nanosec) % 10**9
        delays.append(now - sent_at + 1e-9 * late)

    node.create_subscription(JointState, "command", receive, runtime.NEWEST)
    while publisher.get_subscription_count() < 2:
        time.sleep(0.1)
    time.sleep(1.0)  # for the nodes to find each other too
    node.create_timer(1 / rate, send)
    while step < SECONDS * rate:
        executor.spin_once(timeout_sec=0.1)
    return delays[rate:]


def measure(name: str, rate: int, policy: Path) -> list[float]:
    graph, settings = (
        Graph([], "/", dict(os.environ), ""),
        {"policy": str(policy), "autostart": True},
    )
    with tempfile.TemporaryDirectory() as folder:
        planner = NodeSpec("planner", settings | {"mission": "figure_eight"})
        processes = [runner.start_node(graph, planner, Path(folder))]
        if name == "echo":
            processes.append(subprocess.Popen([sys.executable, "-m", "bench.echo_node"], cwd=ROOT))
        else:
            processes.append(runner.start_node(graph, NodeSpec(name, settings), Path(folder)))
        try:
            return in_processes(round_trips, [(rate,)])[0]
        finally:
            runner.end(processes)


def run() -> Rows:
    environment = isolation.confined_environment(isolation.reserve_domain())
    os.environ.clear()
    os.environ.update(environment)
    rows = []
    for rate in 100, 500:
        vehicle = load_vehicle("crazyflie").model_copy(update={"control_rate": float(rate)})
        policy, delays = train(vehicle, f"crazyflie-{rate}hz"), {"echo": [], "controller": []}
        for name in [*delays] * ROUNDS:
            delays[name] += measure(name, rate, policy)
        for name, seconds in delays.items():
            median, p99 = (1e6 * np.percentile(seconds, [50, 99])).tolist()
            ratio = median / 1e6 / float(np.median(delays["echo"]))
            rows.append(
                {"node": name, "Hz": rate, "median us": median, "p99 us": p99, "ratio": ratio}
            )
    return rows
