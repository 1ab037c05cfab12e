"""Plan a mission for a vehicle, and write its reference states and thrusts as CSV."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("mission", metavar="MISSION", help="a shipped name or a mission file")
    parser.add_argument("--vehicle", required=True, help="a shipped name or a vehicle file")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.csv")


def run(args: argparse.Namespace) -> None:
    from symtrack_ros.errors import SymtrackError
    from symtrack_ros.planning.mission import load_mission
    from symtrack_ros.planning.plan import plan_mission
    from symtrack_ros.vehicles.description import load_vehicle

    if args.out.suffix.lower() != ".csv":  # or a slip could replace the mission itself
        raise SymtrackError(f"--out must end in .csv, unlike {args.out}")
    plan = plan_mission(load_mission(args.mission), load_vehicle(args.vehicle))
    plan.write_csv(args.out)
    positions = plan.outline()[:, :3]
    extent = zip("xyz", positions.min(axis=0), positions.max(axis=0), strict=True)
    box = ", ".join(f"{axis} {low:.2f} to {high:.2f}" for axis, low, high in extent)
    print(f"Wrote {args.out}: {plan.duration:.2f} s, within {box} m")
