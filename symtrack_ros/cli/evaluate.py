"""Measure a recorded flight's tracking errors, and write a report."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", type=Path, metavar="LOG", help="a rosbag2 folder or an .mcap file")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--namespace", help="which vehicle, if the bag holds several")


def run(args: argparse.Namespace) -> None:
    from symtrack_ros.errors import require_modules

    require_modules("rosbags", "plotly", extra="report")
    from symtrack_ros.logs.report import evaluate, headline

    print(headline(evaluate(args.log, args.out, args.namespace)))
    print(f"Wrote {args.out / 'report.html'} and {args.out / 'metrics.json'}")
