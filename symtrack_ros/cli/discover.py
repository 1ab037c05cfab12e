"""Find a system's finite symmetries from data, or measure a flight's."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from symtrack_ros.cli import logs
from symtrack_ros.errors import SymtrackError, require_modules

MOST_SAMPLES = 200_000
_POLYGON = re.compile(r"[CDcd][1-9]\d{0,5}")
_SYSTEMS = "a vehicle's name or file; gym:ID; a flight's log; or a polygon's group, as D4 or C5"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("system", metavar="SYSTEM", help=_SYSTEMS)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--force", action="store_true", help="replace DIR/symmetry.json")
    parser.add_argument(
        "--samples", type=int, metavar="N", help="default: 20,000 of a vehicle, 10,000 of gym:ID"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    parser.add_argument("--vehicle", help="of a log; default: the one in the bag")
    logs.add_source_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from symtrack_ros.files import write_json
    from symtrack_ros.outputs import require_free

    if args.samples is not None and not 1 <= args.samples <= MOST_SAMPLES:
        raise SymtrackError(f"--samples must be from 1 to {MOST_SAMPLES}")
    if args.seed < 0:
        raise SymtrackError("--seed must be at least 0")
    if args.out.is_file():
        raise SymtrackError(f"--out must be a folder, and {args.out} is a file")
    find, path = _finder(args), args.out / "symmetry.json"
    require_free([path], [Path(args.system)], args.force)
    found = find(args)
    write_json(path, {"format_version": 1} | found)
    lines = {
        "found": f"Found a group of order {found['order']}",
        "trivial": "Found only the trivial group",
        "undetermined": "The symmetry is undetermined",
    }
    logs.say(": ".join(filter(None, [lines[found["verdict"]], found["doubt"]])))
    for each in found.get("assumed", ()):
        measures = [
            (key, x) for key, x in each.items() if isinstance(x, dict) and x["bound"] > 1e-6
        ]
        sizes = "; ".join(f"{key} {x['size']:.2g}, under {x['bound']:.2g}" for key, x in measures)
        print(f"  {each['name']:28}{each['verdict']:14}{sizes}")
    print(f"Wrote {path}")


def _finder(args: argparse.Namespace) -> Callable[[argparse.Namespace], dict[str, Any]]:
    """Names come before paths, as a folder of results may be called after its system."""
    from symtrack_ros.assets import shipped

    path = Path(args.system)
    is_file = path.suffix.lower() in (".yaml", ".yml", ".json") and path.stem != "metadata"
    if is_file or args.system in shipped("vehicle"):
        finder = _of_vehicle
    elif _POLYGON.fullmatch(args.system):
        finder = _of_polygon
    elif args.system.startswith("gym:"):
        finder = _of_environment
    elif path.exists():
        return _of_log
    else:
        raise SymtrackError(f"'{args.system}' does not exist. SYSTEM is {_SYSTEMS}")
    if args.vehicle:
        raise SymtrackError("--vehicle is only for a log")
    return finder


def _of_polygon(args: argparse.Namespace) -> dict[str, Any]:
    from symtrack_ros.symmetry.polygon import TransformationMdp

    sides, mirrors = int(args.system[1:]), args.system[0] in "dD"
    group = TransformationMdp.polygon(sides, mirrors).group()
    return {
        "order": group.order,
        "verdict": group.verdict(in_doubt=False),
        "doubt": "",
        "elements": [{"state": (each.round(12) + 0.0).tolist()} for each in group.matrices],
    } | group.structure()


def _of_vehicle(args: argparse.Namespace) -> dict[str, Any]:
    from symtrack_ros.identification.vehicle_symmetry import STATE_NAMES, vehicle_samples
    from symtrack_ros.symmetry.discovery.search import discover
    from symtrack_ros.vehicles.description import load_vehicle

    vehicle = load_vehicle(args.system)
    found = discover(vehicle_samples(vehicle, args.samples or 20_000, args.seed), args.seed)
    names = {"state_names": STATE_NAMES, "action_names": vehicle.channels()}
    return found.as_json() | names | {"vehicle": vehicle.model_dump()}


def _of_environment(args: argparse.Namespace) -> dict[str, Any]:
    require_modules("gymnasium", extra="gym")
    from symtrack_ros.interop.gymnasium_samples import gymnasium_samples
    from symtrack_ros.symmetry.discovery.search import discover

    samples = gymnasium_samples(args.system.removeprefix("gym:"), args.samples or 10_000, args.seed)
    return discover(samples, args.seed).as_json()


def _of_log(args: argparse.Namespace) -> dict[str, Any]:
    from symtrack_ros.files import validate
    from symtrack_ros.vehicles import Multirotor, Vehicle
    from symtrack_ros.vehicles.description import load_vehicle

    topics = logs.topics_of(args)
    require_modules("jax", extra="train")
    from symtrack_ros.identification.flight_symmetry import assess
    from symtrack_ros.logs import wire
    from symtrack_ros.logs.reading import read_log

    log = read_log(Path(args.system), topics, args.columns, needed="command")
    if not (args.vehicle or (flown := wire.policy_in(log.setup).get("vehicle"))):
        raise SymtrackError(f"{log.name} does not say which vehicle flew: give --vehicle")
    vehicle = load_vehicle(args.vehicle) if args.vehicle else validate(Vehicle, flown, log.name)  # type: ignore[type-abstract]
    if not isinstance(vehicle, Multirotor):
        raise SymtrackError(f"only a multirotor's flight is assessed, and not a {vehicle.kind}'s")
    return assess(log, vehicle) | {"vehicle": vehicle.model_dump()}
