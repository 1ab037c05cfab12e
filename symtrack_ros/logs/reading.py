"""Opens a log of any kind."""

from pathlib import Path

import numpy as np

from symtrack_ros.errors import SymtrackError, require_modules
from symtrack_ros.logs import completion, phases, wire
from symtrack_ros.logs.flight import Event, FlightLog, known
from symtrack_ros.logs.storage import FILE_NAME
from symtrack_ros.logs.topics import Choice
from symtrack_ros.vehicles.state import POSITION

_TABLES = ".csv", ".tsv", ".txt"


def bag_at(path: Path) -> Path:
    if not path.exists():
        raise SymtrackError(f"{path} does not exist")
    path = path.parent if path.name.lower() == "metadata.yaml" else path
    if not (path.is_dir() or FILE_NAME.fullmatch(path.name)):
        raise SymtrackError(
            f"{path} is not a log: give a rosbag2 folder, .mcap or .db3, a PX4 .ulg, or a .csv"
            + ". Convert a ROS 1 bag with rosbags-convert" * (path.suffix.lower() == ".bag")
        )
    return path / "bag" if (path / "bag").is_dir() else path  # as `symtrack fly` lays it out


def read_log(
    path: Path,
    topics: Choice | None = None,
    columns: str | None = None,
    needed: str = wire.REFERENCE,
) -> FlightLog:
    """`needed` is what the log must have besides the state: the reference, or the command."""
    suffix = path.suffix.lower() if path.is_file() else ""
    plan_reports = []
    if suffix == ".ulg":
        require_modules("pyulog", extra="report")
        from symtrack_ros.logs.ulog import read_ulog

        log = read_ulog(path)
    elif suffix in _TABLES:
        from symtrack_ros.logs.csv_log import read_csv_log

        log = read_csv_log(path, columns, needed)
    else:
        from symtrack_ros.logs.bag import Bag

        bag = Bag(bag_at(path), topics or Choice(), needed)
        log, plan_reports = bag.flight(), bag.plan_reports()
        if log.phases:
            log.reference = bag.supervised_reference(log)
    if known(log.state.values[POSITION]).sum() < 2:
        raise SymtrackError(f"{log.name} has under two samples with a time and a position")
    policy = wire.policy_in(log.setup)
    if policy.get("channels") == log.channels:
        log.ranges = np.array(policy["ranges"], float)
    if policy.get("weightless") and not log.phases:
        log.phases = [Event(log.state.times[0], "cruise")]
    log.phases = log.phases or phases.infer(log)
    log.reference = log.reference.where(known(log.reference.values[POSITION]))
    log.unfinished = log.unfinished or completion.shortfall(log, plan_reports)
    return log
