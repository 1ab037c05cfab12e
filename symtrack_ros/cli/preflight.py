"""Check a vehicle, its link and its odometry, with the propellers off. It never arms."""

import argparse
import sys

from symtrack_ros.autopilots.registry import AUTOPILOTS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--autopilot", required=True, choices=list(AUTOPILOTS))
    parser.add_argument(
        "--link",
        required=True,
        help="udpin:HOST:PORT, udpout:HOST:PORT or /dev/DEVICE,BAUD; "
        "a Crazyflie's name; or a wrench topic",
    )
    parser.add_argument("--policy", required=True, help="a shipped name or a policy file")
    parser.add_argument("--automatic", action="store_true", help="leave out the checks by hand")
    parser.add_argument(
        "--configure", action="store_true", help="set a Crazyflie's modes and gains"
    )
    parser.add_argument("--namespace", default="", help="in which the flight's nodes will run")
    # An option that is not given takes its default from `Connection`.
    group = parser.add_argument_group(
        "as for hardware.launch.py", argument_default=argparse.SUPPRESS
    )
    group.add_argument("--vehicle", help="refuse a policy that was trained for any other")
    group.add_argument("--odometry", metavar="TOPIC", help="nav_msgs/Odometry")
    group.add_argument("--twist", choices=["body", "world", "none"], help="its velocity's frame")
    group.add_argument(
        "--no-rates", dest="rates", action="store_false", help="ignore its angular velocity"
    )
    group.add_argument("--pose", metavar="TOPIC", help="geometry_msgs/PoseStamped")
    group.add_argument("--system-id", type=int, metavar="N", help="default: 1")
    group.add_argument(
        "--thrust-curve", type=float, metavar="SHARE", help="default: the autopilot's"
    )
    group.add_argument("--crazyswarm", choices=["cpp", "cflib"], help="Crazyswarm2's backend")
    group.add_argument("--full-thrust", type=float, metavar="N", help="default: 0.12")


def run(args: argparse.Namespace) -> None:
    from symtrack_ros.errors import SymtrackError, require_ros
    from symtrack_ros.files import validate_subset
    from symtrack_ros.nodes.graphs.graph import Namespaced
    from symtrack_ros.nodes.parameters import Connection

    require_ros()
    from symtrack_ros.nodes.preflight import preflight

    settings, failures = validate_subset(Connection, vars(args), "options"), 0
    by_hand = not args.automatic and sys.stdin.isatty()
    print("Take the propellers off before you touch the vehicle.", flush=True)
    for event in preflight(
        settings, Namespaced(namespace=args.namespace).root(), by_hand, args.configure
    ):
        mark = ">>>>" if isinstance(event, str) else "ok  " if event.passed else "FAIL"
        failures += mark == "FAIL"
        print(mark, event, flush=True)
    if failures:
        raise SymtrackError(f"{failures} of the checks failed")
    print(
        "Every check passed"
        if by_hand
        else "The automatic checks passed. Frames and signs need those by hand, in a terminal"
    )
