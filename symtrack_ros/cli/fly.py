"""Fly a mission in PyBullet through the ROS 2 nodes, and report on it. Always a simulation."""

import argparse

from symtrack_ros.autopilots.registry import AUTOPILOTS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("mission", metavar="MISSION", help="a shipped name or a mission file")
    parser.add_argument("--policy", required=True, help="a shipped name or a policy file")
    # An option that is not given takes its default from `SimulationOptions`.
    group = parser.add_argument_group("simulation", argument_default=argparse.SUPPRESS)
    group.add_argument("--out", metavar="DIR", help="default: flights/DATE_TIME")
    group.add_argument(
        "--force",
        action="store_true",
        help="replace an earlier flight in DIR, if this one succeeds",
    )
    group.add_argument(
        "--autopilot",
        choices=list(AUTOPILOTS),
        help="rehearse from the ground, through the supervisor and a stand-in for this autopilot",
    )
    group.add_argument(
        "--yaw", type=float, metavar="RAD", help="in a rehearsal, how far it stands turned"
    )
    group.add_argument("--vehicle", help="refuse a policy that was trained for any other")
    group.add_argument(
        "--true-vehicle", metavar="VEHICLE", help="simulate this one; default: the policy's own"
    )
    group.add_argument("--law", choices=["network", "geometric"], help="default: network")
    group.add_argument("--device", choices=["cpu", "cuda"], help="default: cpu")
    group.add_argument("--real-time", action="store_true", help="default: lockstep")
    group.add_argument("--window", action="store_true", help="show PyBullet's window")
    group.add_argument("--wind", type=float, nargs=3, metavar=("X", "Y", "Z"), help="m/s")
    group.add_argument("--noise", type=float, help="odometry noise; 1, the default, is typical")
    group.add_argument("--seed", type=int, help="of the noise")
    group.add_argument("--namespace", help="of every node and topic")
    group.add_argument("--domain", type=int, help="the ROS domain; default: an unused one")


def run(args: argparse.Namespace) -> None:
    from symtrack_ros.errors import require_ros
    from symtrack_ros.files import validate_subset
    from symtrack_ros.nodes.graphs import runner
    from symtrack_ros.nodes.graphs.simulation import SimulationOptions, simulation

    require_ros()
    flight = simulation(validate_subset(SimulationOptions, vars(args), "options"))
    print(flight.opening(), flush=True)
    print(runner.run(flight))
