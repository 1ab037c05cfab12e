"""Plan a mission for a vehicle, and write its reference, its polynomials or a picture of it."""

import argparse
from pathlib import Path

_SUFFIXES = {"out": [".csv"], "polynomials": [".csv"], "preview": [".png", ".svg", ".pdf"]}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "mission", metavar="MISSION", help="a shipped name, or a YAML, waypoint or polynomial file"
    )
    parser.add_argument("--vehicle", required=True, help="a shipped name or a vehicle file")
    parser.add_argument("--out", type=Path, metavar="FILE.csv", help="states and inputs")
    parser.add_argument("--polynomials", type=Path, metavar="FILE.csv", help="for Crazyswarm")
    parser.add_argument("--preview", type=Path, metavar="FILE.png", help="or .svg, or .pdf")
    parser.add_argument("--force", action="store_true", help="replace files that exist")
    group = parser.add_argument_group(
        "in place of the mission's own keys", argument_default=argparse.SUPPRESS
    )
    group.add_argument("--max-speed", type=float, metavar="M/S")
    group.add_argument("--max-acceleration", type=float, metavar="M/S2")
    group.add_argument("--corridor", type=float, metavar="M", help="from each straight line")
    group.add_argument("--floor", type=float, metavar="Z")
    corners = "XMIN", "YMIN", "ZMIN", "XMAX", "YMAX", "ZMAX"
    group.add_argument("--geofence", type=float, nargs=6, metavar=corners)
    group.add_argument("--closed", action="store_true", help="return to the first waypoint")
    group.add_argument("--laps", type=int)
    group.add_argument("--timescale", type=float, help="of polynomials; 2 is half as fast")


def run(args: argparse.Namespace) -> None:
    from symtrack_ros.assets import locate
    from symtrack_ros.errors import require_modules
    from symtrack_ros.files import replacing_together
    from symtrack_ros.outputs import require_free, require_suffix
    from symtrack_ros.planning import path_files
    from symtrack_ros.planning.mission import Mission, load_mission
    from symtrack_ros.planning.planner import plan_mission
    from symtrack_ros.vehicles.description import load_vehicle

    mission = load_mission(args.mission)
    keys = {
        key: value
        for key, value in vars(args).items()
        if key in (*Mission.model_fields, "timescale")
    }
    if "geofence" in keys:
        keys["geofence"] = {"min": args.geofence[:3], "max": args.geofence[3:]}
    mission = mission.with_options(keys)
    inputs = [locate("mission", args.mission), locate("vehicle", args.vehicle)]
    inputs += [Path(step.file.path) for step in mission.each_step() if step.file]
    outputs = {option: path for option in _SUFFIXES if (path := getattr(args, option))}
    for option, path in outputs.items():
        require_suffix(f"--{option}", path, *_SUFFIXES[option])
    require_free(outputs.values(), inputs, args.force)
    if args.preview:
        require_modules("matplotlib", extra="report")

    (vehicle := load_vehicle(args.vehicle)).require_flyable()
    plan = plan_mission(mission, vehicle)
    low, high = plan.curve.extent().round(2) + 0.0
    box = ", ".join(f"{axis} {low[i]:.2f} to {high[i]:.2f}" for i, axis in enumerate("xyz"))
    notes = []
    if plan.vehicle.gravity and low[2] < 0 and plan.rules.bounds[0, 2] < -1e9:
        notes.append("It goes below z = 0, and z is up. With a floor, that would be refused")
    with replacing_together(outputs.values()) as scratch:
        if args.polynomials:
            pieces = path_files.write_polynomials(scratch[args.polynomials], plan.curve)
            most = path_files.CRAZYFLIE_PIECES
            if pieces > most:
                notes.append(f"It has {pieces} pieces; a Crazyflie holds {most}")
        if args.out:
            plan.write_csv(scratch[args.out])
        if args.preview:
            from symtrack_ros.planning import preview

            preview.draw(plan, scratch[args.preview], mission.name or Path(args.mission).stem)
    done = f"Wrote {', '.join(map(str, outputs.values()))}" if outputs else "It fits"
    print(f"{done}: {plan.duration:.2f} s, within {box} m", *notes, sep="\n")
