"""Run a bag's inputs through a policy, and compare its commands with the recorded ones."""

import argparse
from pathlib import Path

from symtrack_ros.cli import logs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bag", type=Path, metavar="BAG")
    parser.add_argument("--policy", help="a shipped name or a file; default: the one that flew")
    parser.add_argument("--law", choices=["network", "geometric"], help="default: as it flew")
    parser.add_argument("--out", type=Path, metavar="FILE.csv", help="both commands over time")
    parser.add_argument("--force", action="store_true", help="replace that file")
    parser.add_argument(
        "--tolerance",
        type=logs.at_least_zero,
        metavar="SHARE",
        help=f"of a command's range; exit with status {logs.OVER_THE_LIMIT} if any differs by more",
    )
    logs.add_source_arguments(parser, tables=False)


def run(args: argparse.Namespace) -> int:
    import numpy as np

    from symtrack_ros.outputs import require_free, require_suffix
    from symtrack_ros.tables import write_table

    topics = logs.topics_of(args)
    from symtrack_ros.logs.replay import replay

    if args.out:
        require_suffix("--out", args.out, ".csv")
        require_free([args.out], [args.bag], args.force)
    result = replay(args.bag, args.policy, args.law, topics)
    logs.say("\n".join([*result.notes, f"Differences in {len(result.times)} commands:"]))
    shares, differences = result.shares(), result.replayed - result.recorded
    for name, difference, share in zip(result.channels, differences, shares, strict=True):
        print(
            f"  {name:11} RMS {np.sqrt(np.mean(difference**2)):<9.2g} at most "
            f"{np.abs(difference).max():<9.2g} ({share.max():.2%} of its range, "
            f"{result.times[share.argmax()] - result.times[0]:.2f} s in)"
        )
    if args.out:
        header = ["t", *result.channels, *(f"replayed_{name}" for name in result.channels)]
        write_table(
            args.out, header, [np.vstack([result.times, result.recorded, result.replayed]).T]
        )
        print(f"Wrote {args.out}")
    if failed := args.tolerance is not None and shares.max() > args.tolerance:
        print(f"FAILED: that is over the tolerance of {args.tolerance:.2%}")
    return logs.OVER_THE_LIMIT * bool(failed)
