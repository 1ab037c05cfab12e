"""What every node shares: parameters, QoS, diagnostics, and its life as a process."""

import faulthandler
import gc
import json
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor
from rclpy import clock
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import String

from symtrack_ros import __version__
from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import Schema, SchemaT, validate
from symtrack_ros.logs import wire
from symtrack_ros.nodes.transport import without_shared_memory

try:  # a fifth of the default executor's latency, but not in Humble
    from rclpy.experimental import EventsExecutor as Executor
except ImportError:
    from rclpy.executors import SingleThreadedExecutor as Executor

# Only the newest measurement or command matters, and best effort matches any publisher.
NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
# Reliable, so that a recorder can ask for every message.
STREAM = QoSProfile(depth=400)
# A node that joins late gets the whole horizon.
PIECES = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)

_TEARDOWN = 5  # s

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
Status = tuple[bytes, str, dict[str, object]]  # level, summary, details


def steady_timer(node: Node, period: float, callback: Callable[[], None]) -> None:
    """One that no step of the wall clock, and no simulated time, can reach."""
    steady = clock.Clock(clock_type=clock.ClockType.STEADY_TIME)  # type: ignore[attr-defined]
    node.create_timer(period, callback, clock=steady)


def new_executor() -> Any:
    return Executor()


def declare(node: Node, schema: type[SchemaT], read_only: bool = True) -> None:
    for name, field in schema.model_fields.items():
        # The schema checks the types, and lets `noise:=1` stand for 1.0.
        descriptor = ParameterDescriptor(
            description=field.description, read_only=read_only, dynamic_typing=True
        )
        default = list(field.default) if isinstance(field.default, tuple) else field.default
        node.declare_parameter(name, default, descriptor)


def read(node: Node, schema: type[SchemaT]) -> SchemaT:
    values = {name: node.get_parameter(name).value for name in schema.model_fields}
    return validate(schema, values, "parameters")


def announcer(node: Node) -> Callable[..., None]:
    """The function that tells a recorder, however late, the node's parameters and any more."""
    publisher = node.create_publisher(String, wire.SETUP, LATCHED)

    def announce(settings: Schema, **more: Any) -> None:
        told = {"node": node.get_name(), "symtrack": __version__, **more}
        publisher.publish(String(data=json.dumps(told | {"parameters": settings.model_dump()})))

    return announce


def configure(node: Node, schema: type[SchemaT]) -> SchemaT:
    """Declare, read and announce parameters that never change."""
    declare(node, schema)
    announcer(node)(settings := read(node, schema))
    return settings


def diagnostics(node: Node, status: Status, stamp: Any) -> DiagnosticArray:
    level, summary, details = status
    values = [KeyValue(key=key, value=str(value)) for key, value in details.items()]
    name = node.get_fully_qualified_name()
    message = DiagnosticArray(
        status=[DiagnosticStatus(level=level, name=name, message=summary, values=values)]
    )
    message.header.stamp = stamp
    return message


def report_diagnostics(node: Node, status: Callable[[], Status], period: float = 1.0) -> None:
    publisher = node.create_publisher(DiagnosticArray, wire.DIAGNOSTICS, 10)
    node.create_timer(
        period,
        lambda: publisher.publish(diagnostics(node, status(), node.get_clock().now().to_msg())),
    )


def follow_supervisor(node: Node, on_change: Callable[[bool], None]) -> None:
    """Calls back when a supervisor, if there is one, begins or ceases to want the mission."""
    wanted = False

    def on_status(message: DiagnosticArray) -> None:
        nonlocal wanted
        if wanted != wire.wants_mission(wire.status_values(message)):
            wanted = not wanted
            on_change(wanted)

    node.create_subscription(DiagnosticArray, wire.SUPERVISOR_STATUS, on_status, STREAM)


class Process:
    """A node's part in its own process's life. It comes before `Node` among the bases."""

    finished = False

    def __init__(self, *arguments: Any, **options: Any) -> None:
        with without_shared_memory():
            super().__init__(*arguments, **options)

    def close(self, executor: Any) -> None:
        """Called once, however the process ends. `executor` can still be spun."""


def serve(make_node: Callable[[], Any], *more_signals: int) -> int:
    """Spin a node, which is also a `Process`, until it finishes or is told to stop."""
    # A handler in Python can be interrupted by the next signal's, and deadlock on any lock, such
    # as an Event's. A built-in method cannot.
    signals: dict[int, Any] = {}
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP, *more_signals:
        signal.signal(number, signals.setdefault)
    runner = os.environ.get("SYMTRACK_RUNNER")  # do not outlive `symtrack fly`, if it is killed
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node, executor, status = None, Executor(), 1
    try:
        executor.add_node(node := make_node())
        gc.freeze()  # or a full collection walks every import, and holds a command up
        try:
            while not (node.finished or signals or (runner and runner != str(os.getppid()))):
                executor.spin_once(timeout_sec=0.1)
        finally:
            node.close(executor)
        status = 0
    except (SymtrackError, OSError) as error:
        print(f"{make_node.__name__.removesuffix('Node')}: {error}", file=sys.stderr)
    finally:
        # The middleware can spin for ever in its teardown, holding the interpreter's lock.
        # Neither of these needs that lock, and `Graph.outcome` takes the alarm for a clean end.
        if status:
            faulthandler.dump_traceback_later(_TEARDOWN, exit=True)
        else:
            signal.alarm(_TEARDOWN)
        executor.shutdown()
        if node:
            node.destroy_node()
        rclpy.try_shutdown()
    return status
