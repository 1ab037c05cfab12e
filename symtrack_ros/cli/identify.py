"""Fit a vehicle file to a flight's log."""

import argparse
from pathlib import Path

from symtrack_ros.cli import logs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", type=Path, metavar="LOG", help=logs.KINDS)
    parser.add_argument("--vehicle", required=True, help="the prior: a shipped name or a file")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.yaml")
    parser.add_argument("--force", action="store_true", help="replace FILE")
    parser.add_argument(
        "--keep",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY",
        help="what is known already, such as mass, inertia or delay",
    )
    logs.add_window_arguments(parser)
    logs.add_source_arguments(parser)


def _inputs(args: argparse.Namespace) -> list[Path]:
    """Return the files that the command uses. A bag's index is YAML, as its output is."""
    from symtrack_ros.assets import locate

    inputs = [args.log, locate("vehicle", args.vehicle)]
    bags = args.log, args.log / "bag", args.log.parent  # the bag, its flight, or a file in it
    inputs += [bag / "metadata.yaml" for bag in bags]
    if args.columns:
        inputs.append(locate("mapping", args.columns))
    return inputs


def run(args: argparse.Namespace) -> None:
    from symtrack_ros.errors import require_modules
    from symtrack_ros.files import make_writable_folder
    from symtrack_ros.outputs import refuse_to_overwrite, require_free, require_suffix
    from symtrack_ros.vehicles.description import load_vehicle

    vehicle, topics = load_vehicle(args.vehicle), logs.topics_of(args)
    require_suffix("--out", args.out, ".yaml", ".yml")
    require_free([args.out], _inputs(args), args.force)
    require_modules("jax", extra="train")
    from symtrack_ros.logs.reading import read_log

    log = read_log(args.log, topics, args.columns, needed="command")
    elapsed = log.state.times - log.state.times[0]
    log.state = log.state.where((elapsed >= args.start) & (elapsed <= args.end))
    make_writable_folder(args.out.parent)
    from symtrack_ros.identification import fitting, writing

    result = fitting.identify(log, vehicle, args.keep)
    refuse_to_overwrite(args.out, args.force)  # it may have appeared during the fit
    writing.write_vehicle(args.out, result, log.name)
    logs.say("\n".join([*log.notes, *writing.account(result), f"Wrote {args.out}"]))
