"""Run an experiment over several seeds: a paper's, or flights with faults."""

import argparse
import signal
from pathlib import Path
from typing import Any

MOST_SEEDS, MOST_STEPS = 1000, 1_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        choices=["paper", "faults"],
        help="paper: reduced against unreduced, by PPO. faults: the supervisor under each fault",
    )
    parser.add_argument(
        "--task",
        help="paper: particle, astrobee, quadrotor or a vehicle file. "
        "faults: a policy of rates; by default both that ship",
    )
    parser.add_argument("--seeds", type=int, metavar="N", help="default: 5; for faults, 50 each")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--variants", nargs="+", metavar="NAME", help="default: all")
    parser.add_argument("--references", choices=["random", "planned"], help="to train on")
    parser.add_argument("--steps", type=int, metavar="N", help="PPO's rollouts, of 8,192 steps")
    parser.add_argument(
        "--scheduler", default="", metavar="ADDRESS", help="a Dask scheduler; default: run here"
    )


def run(args: argparse.Namespace) -> None:
    from symtrack_ros.errors import SymtrackError, require_modules

    for option, most in ("seeds", MOST_SEEDS), ("steps", MOST_STEPS):
        if getattr(args, option) is not None and not 1 <= getattr(args, option) <= most:
            raise SymtrackError(f"--{option} must be from 1 to {most}")
    if args.name == "faults":
        return _faults(args)
    if not args.task:
        raise SymtrackError("the paper's study needs a --task")
    require_modules("jax", "onnx", "matplotlib", extra="train")
    from symtrack_ros.studies.paper import study

    def announce(name: str, record: dict[str, Any]) -> None:
        row = record["row"]
        print(
            f"{name}: {100 * row['position_mean_m']:.2f} cm in {row['seconds']:.0f} s", flush=True
        )

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Ctrl-C, which saves each run
    options = {key: getattr(args, key) for key in ("variants", "references", "steps", "scheduler")}
    print("Training; the same command resumes after an interruption", flush=True)
    print(study(args.task, args.seeds or 5, args.out, on_done=announce, **options))
    print(f"Wrote results.json, table.md, learning.png, errors.png and runs/ in {args.out}")


def _faults(args: argparse.Namespace) -> None:
    from symtrack_ros.errors import SymtrackError, require_modules

    if args.references or args.steps or args.scheduler:
        raise SymtrackError("--references, --steps and --scheduler are for the paper's study")
    require_modules("pybullet", "pymavlink", "matplotlib", extra="sim")
    from symtrack_ros.studies.faults import study

    print(study(args.task, args.seeds or 50, args.out, args.variants))
    print(f"Wrote results.json, table.md and outcomes.png in {args.out}")
