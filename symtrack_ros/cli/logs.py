"""What the commands that read a log share."""

import argparse
import math
import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from symtrack_ros.logs.topics import Choice

OVER_THE_LIMIT = 3  # an exit status; 1 is an error, and 2 a wrong command line
KINDS = "a rosbag2 folder, .mcap or .db3; a PX4 .ulg; or a .csv"


def add_source_arguments(parser: argparse.ArgumentParser, tables: bool = True) -> None:
    group = parser.add_argument_group("where a log leaves it open")
    group.add_argument("--namespace", help="which vehicle of a bag")
    for role in "odometry", "reference", "command":
        group.add_argument(f"--{role}", dest=f"{role}_topic", metavar="TOPIC")
    if tables:
        group.add_argument(
            "--columns", metavar="MAPPING", help="of a CSV: a YAML file, or nanobench"
        )


def add_window_arguments(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("which part of the flight")
    for name, default in ("--start", -math.inf), ("--end", math.inf):
        group.add_argument(
            name, type=at_least_zero, default=default, metavar="S", help="after the log begins"
        )
    return group


def topics_of(args: argparse.Namespace) -> "Choice":
    from symtrack_ros.errors import require_modules

    require_modules("rosbags", "lz4", "zstandard", extra="report")
    from symtrack_ros.logs.topics import Choice

    return Choice(args.namespace, args.odometry_topic, args.reference_topic, args.command_topic)


def at_least_zero(text: str) -> float:
    if not float(text) >= 0:
        raise argparse.ArgumentTypeError(f"{text} is not a number of at least 0")
    return float(text)


def say(text: str) -> None:
    """A log's names must not steer the terminal."""
    print(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text))
