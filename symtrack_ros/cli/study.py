"""Run an experiment over several seeds: a paper's, or flights with faults."""

import argparse
import functools
from pathlib import Path
from typing import Any

from symtrack_ros.errors import SymtrackError, require_modules

MOST_SEEDS, MOST_STEPS = 1000, 1_000_000
_ONLY_FOR = {
    "first_seed": ["faults"],
    "references": ["paper", "time-reversal"],
    **{option: ["paper", "time-reversal", "discovery"] for option in ("steps", "scheduler")},
    **{option: ["time-reversal"] for option in ("preset", "reduction", "tsda")},
}
_say = functools.partial(print, flush=True)  # progress must show in a job's log file too


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        choices=["paper", "time-reversal", "discovery", "faults"],
        help="paper: reduced against unreduced, by PPO. time-reversal: SAC with and without "
        "reversed transitions. discovery: DQN with learned and discovered symmetry. "
        "faults: the supervisor under each fault",
    )
    parser.add_argument(
        "--task",
        help="paper: particle, astrobee, quadrotor or a vehicle file. "
        "time-reversal: those, manipulator-3-over, cartpole, gym:ID and more. "
        "discovery: cartpole. faults: a policy of rates; by default both that ship",
    )
    parser.add_argument(
        "--seeds", type=int, metavar="N", help="default: 5; discovery, 10; faults, 50 each"
    )
    parser.add_argument("--first-seed", type=int, metavar="N", help="of faults; default: 0")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--variants", nargs="+", metavar="NAME", help="default: all")
    parser.add_argument("--references", choices=["random", "planned"], help="to train on")
    parser.add_argument(
        "--steps", type=int, metavar="N", help="PPO's rollouts, of 8,192 steps; or transitions"
    )
    parser.add_argument("--preset", choices=["small", "paper"], help="SAC's sizes; default: small")
    parser.add_argument(
        "--reduction", metavar="NAME", help="for SAC on a vehicle; default: reduced"
    )
    parser.add_argument(
        "--tsda", choices=["auto", "force"], help="force: even where reversal is not feasible"
    )
    parser.add_argument(
        "--scheduler", default="", metavar="ADDRESS", help="a Dask scheduler; default: run here"
    )


def run(args: argparse.Namespace) -> None:
    for option, most in ("seeds", MOST_SEEDS), ("steps", MOST_STEPS):
        if getattr(args, option) is not None and not 1 <= getattr(args, option) <= most:
            raise SymtrackError(f"--{option} must be from 1 to {most}")
    for option, names in _ONLY_FOR.items():
        if getattr(args, option) and args.name not in names:
            flag = option.replace("_", "-")
            raise SymtrackError(f"--{flag} is only for the study {' or '.join(names)}")
    if args.name == "faults":
        return _faults(args)
    if not args.task:
        raise SymtrackError("this study needs a --task")
    require_modules("jax", "onnx", "matplotlib", extra="train")
    _say("Training; the same command resumes after an interruption")
    options = {key: getattr(args, key) for key in ("variants", "steps", "scheduler")}
    studies = {"paper": _paper, "time-reversal": _time_reversal, "discovery": _discovery}
    studies[args.name](args, options)


def _paper(args: argparse.Namespace, options: dict[str, Any]) -> None:
    from symtrack_ros.research.paper import study

    def announce(name: str, record: dict[str, Any]) -> None:
        row = record["row"]
        _say(f"{name}: {100 * row['position_mean_m']:.2f} cm in {row['seconds']:.0f} s")

    options |= {"references": args.references, "on_done": announce}
    print(study(args.task, args.seeds or 5, args.out, **options))
    print(f"Wrote results.json, table.md, learning.png, errors.png and runs/ in {args.out}")


def _time_reversal(args: argparse.Namespace, options: dict[str, Any]) -> None:
    from symtrack_ros.research.benchmarks import find_benchmark
    from symtrack_ros.research.time_reversal import study

    def announce(name: str, record: dict[str, Any]) -> None:
        row = record["row"]
        solved = f"solved at {row['steps_to_solve']}" if row["steps_to_solve"] else "not solved"
        _say(f"{name}: return {row['return']:.0f}, {solved}, {row['seconds']:.0f} s")

    benchmark = find_benchmark(args.task, args.preset or "small", args.reduction, args.references)
    options |= {"tsda": args.tsda or "auto", "on_note": _say, "on_done": announce}
    print(study(benchmark, args.seeds or 5, args.out, **options))
    print(f"Wrote results.json, feasibility.json, table.md, learning.png and runs/ in {args.out}")


def _discovery(args: argparse.Namespace, options: dict[str, Any]) -> None:
    from symtrack_ros.research.discovery import study

    print(study(args.task, args.seeds or 10, args.out, **options))
    print(f"Wrote results.json, table.md, learning.png and runs/ in {args.out}")


def _faults(args: argparse.Namespace) -> None:
    require_modules("pybullet", "pymavlink", "matplotlib", extra="sim")
    from symtrack_ros.studies.faults import study

    first = args.first_seed or 0
    if first < 0:
        raise SymtrackError("--first-seed must not be negative")
    print(study(args.task, range(first, first + (args.seeds or 50)), args.out, args.variants))
    print(f"Wrote results.json, table.md and outcomes.png in {args.out}")
