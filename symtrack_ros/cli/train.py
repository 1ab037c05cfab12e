"""Train a tracking policy for a vehicle, or resume an interrupted run."""

import argparse
import signal
import sys
import threading
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("vehicle", metavar="VEHICLE", help="a shipped name or a vehicle file")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    parser.add_argument("--force", action="store_true", help="replace FILE, or a stale checkpoint")
    # An option that is not given takes its default from `Settings`.
    group = parser.add_argument_group("settings", argument_default=argparse.SUPPRESS)
    group.add_argument(
        "--action", choices=["rotors", "rates"], help="for a multirotor; default: rotors"
    )
    group.add_argument("--learner", choices=["gradient", "ppo", "sac"], help="of the tracking MDP")
    group.add_argument(
        "--tsda",
        choices=["auto", "force", "off"],
        help="sac also learns from reversed transitions; default: auto, if they are feasible",
    )
    group.add_argument("--reduction", metavar="NAME", help="of that MDP; default: reduced")
    group.add_argument("--references", choices=["planned", "random"], help="default: planned")
    group.add_argument("--seed", type=int, metavar="N", help="default: 0")
    group.add_argument("--seeds", type=int, metavar="N", help="train N side by side")
    group.add_argument("--steps", type=int, metavar="N", help="of the learner")
    group.add_argument("--vehicles", type=int, metavar="N", help="flown at once, per seed")
    group.add_argument("--hidden", type=int, metavar="N", help="units in each of two layers")
    group.add_argument(
        "--airframe-symmetry", action=argparse.BooleanOptionalAction, help="default: on"
    )
    group.add_argument("--symmetry", metavar="FILE.json", help="a discovered group, in its place")
    group.add_argument(
        "--scenario", metavar="FILE.yaml", help="changes to the recipe's scenarios and cost"
    )
    group.add_argument(
        "--max-error",
        type=float,
        metavar="M",
        help="the most that either law's median error may be",
    )


def run(args: argparse.Namespace) -> None:
    from symtrack_ros.errors import require_modules
    from symtrack_ros.files import validate_subset
    from symtrack_ros.learning.settings import Settings
    from symtrack_ros.vehicles.description import load_vehicle

    vehicle = load_vehicle(args.vehicle)
    settings = validate_subset(Settings, vars(args), "options").for_vehicle(vehicle)
    require_modules("jax", "onnx", "matplotlib", "rich", extra="train")
    from rich.progress import Progress, TextColumn

    from symtrack_ros.learning import trainer

    # Ctrl-C stops the run between two steps, so that none is lost. A second one stops it at once.
    stop = threading.Event()

    def request_stop(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # first, or a second call could deadlock in `set`
        stop.set()

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, request_stop)
    with Progress(*Progress.get_default_columns(), TextColumn("{task.fields[error]}")) as bar:
        task = bar.add_task("compiling", total=None, error="")

        def show(report: trainer.Report) -> None:
            error = f"{1e3 * report.error:.1f} mm"
            bar.update(
                task, description="training", completed=report.step, total=report.steps, error=error
            )

        try:
            results = trainer.train(
                vehicle,
                args.out,
                settings,
                force=args.force,
                on_step=show,
                should_stop=stop.is_set,
                on_note=print,
            )
        except trainer.Interrupted as stopped:
            print(f"symtrack train: {stopped}", file=sys.stderr)
            raise KeyboardInterrupt from None

    print("On unseen references, with randomised vehicles and noise:")
    for result in results:
        for law, score in result.scores.items():
            print(f"  seed {result.seed} {law:9}  {score}")
        if result.failure:
            print(f"  seed {result.seed} was not written, as {result.failure}")
    print(f"Wrote {args.out} and {trainer.curve_path(args.out)}")
