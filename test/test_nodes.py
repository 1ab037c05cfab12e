"""Single nodes in their own processes, driven over DDS as a user's system would drive them."""

import math
import os
import signal
import time

import numpy as np
import pytest
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from nav_msgs.msg import Odometry, Path
from rcl_interfaces.srv import DescribeParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState
from std_msgs.msg import Float32, Header
from std_srvs.srv import Trigger
from support import REST
from trajectory_msgs.msg import JointTrajectory, MultiDOFJointTrajectory

from symtrack_ros.geometry import Quaternion, Vec3
from symtrack_ros.logs import wire
from symtrack_ros.nodes import messages, runtime
from symtrack_ros.nodes.graphs import runner
from symtrack_ros.nodes.graphs.graph import Graph, NodeSpec
from symtrack_ros.nodes.parameters import ControllerParameters
from symtrack_ros.planning.schedule import ReferenceBuffer

HOVER = 0.03 * 9.81 / 4
ROTORS = ["rotor_1", "rotor_2", "rotor_3", "rotor_4"]


class Bench:
    """The other side of one node's topics and services."""

    def __init__(self, folder, namespace):
        self.folder, self.namespace, self.processes = folder, namespace, []
        self.node, self.executor = (
            rclpy.create_node("bench", namespace=namespace),
            SingleThreadedExecutor(),
        )
        self.sent = 0
        self.executor.add_node(self.node)
        self.odometry = self.node.create_publisher(Odometry, "odometry", 10)
        self.diagnostics = self.listen(DiagnosticArray, "diagnostics", 10)

    def start(self, name, **parameters):
        graph = Graph([], self.namespace, dict(os.environ), "")
        self.processes.append(runner.start_node(graph, NodeSpec(name, parameters), self.folder))
        return self.processes[-1]

    def listen(self, kind, topic, qos):
        received = []
        self.node.create_subscription(kind, topic, received.append, qos)
        return received

    def until(self, condition, meanwhile=lambda: None):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            meanwhile()
            self.spin(0.03)

    def spin(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self.executor.spin_once(timeout_sec=0.01)

    def until_status(self, text, meanwhile=lambda: None):
        self.diagnostics.clear()
        self.until(lambda: any(text in d.status[0].message for d in self.diagnostics), meanwhile)

    def call(self, kind, name, **request):
        client = self.node.create_client(kind, name)
        self.until(client.service_is_ready)
        self.spin(0.3)  # the server must also have matched the client, or its reply is dropped
        future = client.call_async(kind.Request(**request))
        self.until(future.done)
        return future.result()

    def transition(self, name):
        transition = Transition(id=getattr(Transition, f"TRANSITION_{name}"))
        return self.call(ChangeState, "controller/change_state", transition=transition).success

    def send(self, seconds, state=REST, frame="world"):
        """Each stamp is a microsecond later than asked, as stamps must increase."""
        self.sent += 1
        seconds += 1e-6 * self.sent
        message = Odometry(
            header=Header(stamp=messages.stamp(round(seconds * 1e9)), frame_id=frame)
        )
        messages.fill_odometry(message, state)
        self.odometry.publish(message)

    def send_reference(self, seconds, rotors=ROTORS):
        header = Header(stamp=messages.stamp(round(seconds * 1e9)), frame_id="world")
        rows = [[*REST.columns(), *[HOVER] * len(rotors)]] * 50
        piece = messages.reference_piece(header, 10**7, rows, rotors)
        for topic, half in zip(["reference", "reference_action"], piece, strict=True):
            self.node.create_publisher(type(half), topic, runtime.PIECES).publish(half)


@pytest.fixture
def bench(tmp_path, request):
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    bench = Bench(tmp_path, f"/{request.node.name}")
    yield bench
    for process in bench.processes:
        process.kill()
        process.wait()
    bench.node.destroy_node()
    rclpy.shutdown()


def test_the_controller_commands_only_when_active_and_given_a_reference(bench):
    process = bench.start("controller", policy="crazyflie")
    commands = bench.listen(JointState, "command", 10)
    bench.until_status("not active", lambda: bench.send(10.0))
    assert bench.transition("CONFIGURE")
    assert bench.transition("ACTIVATE")
    bench.until_status("waiting for a reference", lambda: bench.send(10.0))
    bench.send_reference(9.9, ROTORS[:3])
    bench.until_status("a reference was ignored", lambda: bench.send(10.0))
    bench.send_reference(10.0)
    bench.until_status("but odometry in 'odom'", lambda: bench.send(10.0, frame="odom"))
    assert commands == []

    bench.until(lambda: commands, lambda: bench.send(10.0))
    assert (commands[0].name, wire.seconds(commands[0].header.stamp)) == (
        ROTORS,
        pytest.approx(10.0, abs=0.01),
    )
    assert list(commands[0].effort) == pytest.approx([HOVER] * 4, rel=0.05)
    bench.until_status("tracking", lambda: bench.send(10.0))
    bench.until_status("holding position", lambda: bench.send(11.0))

    bench.spin(0.3)
    commands.clear()
    broken = REST._replace(velocity=Vec3(math.nan, 0.0, 0.0))
    bench.until_status("no usable odometry", lambda: bench.send(11.1, broken))
    assert bench.transition("DEACTIVATE")
    bench.until_status("not active", lambda: bench.send(12.0))
    assert commands == []

    names = list(ControllerParameters.model_fields)
    described = bench.call(DescribeParameters, "controller/describe_parameters", names=names)
    assert [bool(each.description) for each in described.descriptors] == [True] * len(names)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 0


def test_the_controller_will_not_configure_for_another_vehicle(bench):
    bench.start("controller", policy="crazyflie", vehicle="hummingbird")
    assert not bench.transition("CONFIGURE")
    bench.until_status("another vehicle")


def test_the_planner_starts_only_when_asked_and_near_and_then_publishes_ahead(bench):
    bench.start("planner", vehicle="crazyflie", mission="tour")
    states = bench.listen(MultiDOFJointTrajectory, "reference", runtime.PIECES)
    actions = bench.listen(JointTrajectory, "reference_action", runtime.PIECES)
    paths = bench.listen(Path, "planned_path", runtime.LATCHED)
    trails = bench.listen(Path, "flown_path", 1)
    assert "no odometry" in bench.call(Trigger, "planner/start").message
    bench.until(
        lambda: paths and trails,
        lambda: bench.send(100.0, REST._replace(position=Vec3(2.0, 0.0, 1.0))),
    )
    assert "2.00 m from the mission's start" in bench.call(Trigger, "planner/start").message
    assert states == []

    bench.until_status("waiting for ~/start", lambda: bench.send(101.0))
    bench.spin(0.3)
    assert bench.call(Trigger, "planner/start").success
    bench.until(lambda: len(states) == len(actions) == 11, lambda: bench.send(101.0))
    pieces = [wire.reference_rows(*pair, ROTORS) for pair in zip(states, actions, strict=True)]
    times = [time for piece in pieces for time in piece[0]]
    assert times == pytest.approx([times[0] + step / 100 for step in range(110)], abs=1e-9)
    assert times[0] == pytest.approx(101.0, abs=0.01)
    assert pieces[0][1][0] == pytest.approx([*REST.columns(), *[HOVER] * 4])
    assert "under way" in bench.call(Trigger, "planner/start").message
    bench.until_status("time jumped", lambda: bench.send(500.0))
    assert len(states) == 11


def test_the_planner_takes_goals_and_paths_in_flight_without_a_jump(bench):
    bench.start("planner", vehicle="crazyflie")
    states = bench.listen(MultiDOFJointTrajectory, "reference", runtime.PIECES)
    goals = bench.node.create_publisher(PoseStamped, "planner/goal", 1)
    paths = bench.node.create_publisher(Path, "planner/path", 1)
    here, now, schedule = REST._replace(position=Vec3(7.0, 0.0, 2.0)), 100.0, ReferenceBuffer()

    def fly(seconds):
        """Time waits for the reference, and no piece may change what has been flown."""
        nonlocal now
        for _ in range(round(seconds / 0.02)):
            now += 0.02
            bench.send(now, here)
            bench.spin(0.004)
            while states or not schedule.at(now + 0.5):
                bench.until(lambda: states, lambda: bench.send(now, here))  # noqa: B023
                piece = states.pop(0)
                schedule.add(wire.point_times(piece), wire.reference_columns(piece))
        return np.array(schedule.at(now))

    def path(*points, frame="world"):
        return messages.path(Header(frame_id=frame), [[*point, 0, 0, 0, 1.0] for point in points])

    def say(publisher, message):
        publisher.publish(message)
        bench.spin(0.3)

    bench.until(lambda: goals.get_subscription_count() and paths.get_subscription_count())
    bench.until_status("has not been started", lambda: goals.publish(path([1.0] * 3).poses[0]))
    bench.until(lambda: bench.call(Trigger, "planner/start").success, lambda: bench.send(now, here))
    np.testing.assert_allclose(fly(0.5)[:3], here.position)
    say(goals, path([17.0, 0.0, 0.0]).poses[0])  # as RViz sends it
    row = fly(2.0)
    np.testing.assert_allclose(row[[2, 7]], [2.0, 1.0], atol=0.2)
    say(paths, path(row[:3].tolist(), [8.0, 1.0, 2.0], [7.0, 1.0, 1.5]))
    fly(1.0)
    say(paths, path([0.0, 0.0, 1.0], frame="map"))
    bench.until_status("it is in 'map'")
    say(paths, path([0.0, 0.0, -1.0]))
    bench.until_status("below the floor")
    np.testing.assert_allclose(fly(6.0)[:3], [7.0, 1.0, 1.5], atol=1e-6)
    say(goals, path([-50.0, 1.0, 1.5]).poses[0])
    assert fly(2.0)[7] < -0.7
    assert bench.call(Trigger, "planner/stop").success
    row = fly(3.0)
    assert (row[0] > 3.5, np.abs(row[7:]).max()) == (True, 0.0)
    rows = np.array([schedule.at(time) for time in np.arange(100.1, now, 0.01)])
    assert np.abs(np.diff(rows[:, :3], 2, axis=0)).max() <= 4.0 * 0.01**2
    assert np.abs(np.diff(rows[:, 10:], axis=0)).max() <= 26.0 * 0.01


def test_a_free_flyer_starts_only_near_the_missions_attitude(bench):
    bench.start("planner", vehicle="astrobee", mission="inspection")
    paths = bench.listen(Path, "planned_path", runtime.LATCHED)
    upside_down = REST._replace(attitude=Quaternion(1.0, 0.0, 0.0, 0.0))
    bench.until(lambda: paths, lambda: bench.send(100.0, upside_down))
    assert "turned 3.14 rad" in bench.call(Trigger, "planner/start").message
    bench.until(lambda: bench.call(Trigger, "planner/start").success, lambda: bench.send(101.0))


@pytest.mark.slow
def test_the_trainer_reports_progress_and_can_be_cancelled_and_resumed(bench, tmp_path):
    parameters = {"vehicle": "crazyflie", "out": str(tmp_path / "policy.onnx"), "steps": 900}
    process = bench.start("trainer", **parameters)
    progress = bench.listen(Float32, "trainer/progress", runtime.LATCHED)
    bench.until(lambda: progress and progress[-1].data > 0)
    assert bench.call(Trigger, "trainer/cancel").success
    assert process.wait(60) == 1
    assert (tmp_path / "policy.checkpoint.npz").exists()
    assert not (tmp_path / "policy.onnx").exists()
    process = bench.start("trainer", **parameters)
    bench.until(lambda: process.poll() is not None)
    assert (process.returncode, progress[-1].data) == (0, 1.0)
    assert (tmp_path / "policy.onnx").exists()
