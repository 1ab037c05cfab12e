"""Listens to a vehicle and checks it. It never arms, and never sends a command."""

from collections.abc import Callable, Iterator

import rclpy
from rclpy.signals import SignalHandlerOptions

from symtrack_ros.autopilots.crazyflie import Crazyflie
from symtrack_ros.autopilots.link import Finding
from symtrack_ros.autopilots.registry import link_class
from symtrack_ros.errors import SymtrackError
from symtrack_ros.logs import wire
from symtrack_ros.nodes import runtime
from symtrack_ros.nodes.bridge import Bridge
from symtrack_ros.nodes.parameters import Connection
from symtrack_ros.nodes.transport import without_shared_memory
from symtrack_ros.safety.checks import automatic_checks
from symtrack_ros.safety.hand_checks import hand_checks
from symtrack_ros.safety.odometry import OdometryFilter

LEAST_TIME, MOST_TIME = 2.5, 8.0  # s of listening: for discovery; for every check to pass


def preflight(
    settings: Connection, namespace: str, by_hand: bool, configure: bool
) -> Iterator[str | Finding]:
    """Prompts and findings, as they come."""
    policy = settings.load_policy()
    vehicle, odometer = policy.info.vehicle, OdometryFilter(not policy.info.vehicle.gravity)
    if configure and link_class(settings.autopilot) is not Crazyflie:
        raise SymtrackError(
            "--configure is for a Crazyflie: set other autopilots in their ground station"
        )
    compared = (
        f"and {settings.vehicle} is the same" if settings.vehicle else "give --vehicle to compare"
    )
    yield Finding(
        "policy", True, f"{policy.info.action} for {vehicle.name}, {vehicle.mass:g} kg; {compared}"
    )

    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    with without_shared_memory():
        node = rclpy.create_node("preflight", namespace=namespace)
    executor = runtime.new_executor()
    try:
        bridge = Bridge(
            node, settings, vehicle, lambda sample, now: odometer.add(sample, now, False)
        )
        bridge.every_tick(lambda now: None)
        executor.add_node(node)
        link = bridge.link

        def listen(seconds: float, until: Callable[[], bool] = bool) -> bool:
            end = bridge.now() + seconds
            while bridge.now() < end:
                pause = bridge.now() + 0.05
                while bridge.now() < pause:
                    executor.spin_once(timeout_sec=0.01)
                if until():
                    return True
            return False

        def findings() -> list[Finding]:
            unused = bridge.findings(dict.fromkeys([wire.ODOMETRY, wire.COMMAND], 0))
            return [*automatic_checks(link, odometer, policy.info, bridge.now()), *unused]

        listen(LEAST_TIME)
        if configure and isinstance(link, Crazyflie):
            done = listen(MOST_TIME, link.configure)
            seen = ", ".join(f"{name} {value:g}" for name, value in link.settings().items())
            yield Finding("configure", done, seen, "The server did not take them: is it connected?")
        listen(MOST_TIME - LEAST_TIME, lambda: all(each.passed for each in findings()))
        yield from findings()
        if by_hand and odometer.state and not link.armed:
            for event in hand_checks(link, odometer, bridge.now):
                if event:
                    yield event
                listen(0.01)
    finally:
        executor.shutdown()
        node.destroy_node()
        rclpy.try_shutdown()
