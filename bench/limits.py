"""Each stated limit under a cap on memory: a quarter of it, all of it, and just over it.

`python -m bench.limits WORD…` runs only the limits with one of those words in their names.
"""

import json
import os
import resource
import shutil
import struct
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.common import OUT, Rows, in_processes
from symtrack_ros.assets import locate
from symtrack_ros.vehicles.description import load_vehicle

FOLDER = OUT / "limits"
MIB, PATIENCE = 1 << 20, 600  # bytes; s of a core
SYMTRACK = "-m", "symtrack_ros"
Command = tuple[object, ...]  # the interpreter's arguments


def saved(name: str, content: str | bytes | dict) -> Path:
    text = json.dumps(content) if isinstance(content, dict) else content
    (FOLDER / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return FOLDER / name


def plan(mission: object, vehicle: object = "crazyflie") -> Command:
    return *SYMTRACK, "plan", mission, "--vehicle", vehicle


def train(vehicle: object, *options: object) -> Command:
    brief = "--steps", 20, "--max-error", 9
    return *SYMTRACK, "train", vehicle, "--out", FOLDER / "p.onnx", *brief, *options


def evaluate(*logs: Path) -> Command:
    return *SYMTRACK, "evaluate", *logs, "--out", FOLDER


def python(*lines: str) -> Command:
    """For a limit of the library, or of a step that a long command begins with."""
    handler = "except SymtrackError as error: raise SystemExit(error)"
    return "-c", f"from symtrack_ros.errors import *\ntry: {'; '.join(lines)}\n{handler}"


def padded(text: str, size: int) -> bytes:
    return (text + ("#" * 79 + "\n") * (1 + size // 80)).encode()[:size]


def crazyflie(**changes: object) -> Path:
    return saved("v.yaml", load_vehicle("crazyflie").model_dump() | changes)


def helix(count: int) -> list[list[float]]:
    angles = 0.7 * np.arange(count)
    return (
        np.column_stack([np.cos(angles), np.sin(angles), 2 + np.sin(0.1 * angles)])
        .round(3)
        .tolist()
    )


def vehicle_bytes(size: int) -> Command:
    return plan("hover", saved("v.yaml", padded(locate("vehicle", "crazyflie").read_text(), size)))


def rotors(count: int) -> Command:
    angles, spins = 2 * np.pi * (np.arange(count) + 0.5) / count, ["cw", "ccw"] * count
    ring = [
        {"position": [0.043 * np.cos(angle), 0.043 * np.sin(angle), 0], "spin": spin}
        for angle, spin in zip(angles, spins, strict=False)
    ]
    return train(crazyflie(rotors=ring, max_thrust=0.575 / count))


def delay(periods: int) -> Command:
    return train(crazyflie(delay=periods / 500, control_rate=500))


def mission_bytes(size: int) -> Command:
    return plan(saved("m.yaml", padded("hold: 1\n", size)))


def mission_values(count: int) -> Command:
    """Nearly all through aliases, and of no use, so this is only ever refused."""
    return plan(saved("m.yaml", f"waypoints: [&a [0{',0' * 998}]{',*a' * (count // 1000)}]"))


def table_bytes(size: int) -> Command:
    return plan(saved("m.csv", padded("0,0,1\n1,0,1\n", size)))


def listed_waypoints(count: int) -> Command:
    return plan(saved("m.yaml", "waypoints:\n" + "".join(f"  - {p}\n" for p in helix(count))))


def table_waypoints(count: int) -> Command:
    return plan(saved("m.csv", "".join(f"{x},{y},{z}\n" for x, y, z in helix(count))))


def lapped_waypoints(count: int) -> Command:
    return plan(saved("m.yaml", {"waypoints": helix(5), "laps": -(-count // 5)}))


def pieces(count: int) -> Command:
    return plan(saved("m.csv", ("1" + ",0" * 16 + ",1" + ",0" * 15 + "\n") * count))


def cycles(count: int) -> Command:
    figure = {"amplitude": [1, 0.5, 0], "cycles": [1, 2, 0], "laps": count / 2}
    return plan(saved("m.yaml", {"lissajous": figure}))


def steps(count: int) -> Command:
    return plan(saved("m.yaml", {"steps": [{"waypoints": helix(5)}] * count}))


def seconds(duration: int) -> Command:
    return plan(saved("m.yaml", {"circle": {"period": duration / 1000, "laps": 1000, "ramp": 3}}))


def points(count: int) -> Command:
    return python(
        "import numpy as np",
        "from symtrack_ros.planning.minimum_snap import minimum_snap",
        f"minimum_snap(np.random.default_rng(0).normal(size=({count}, 3)), np.arange({count}))",
    )


def policy_bytes(size: int) -> Command:
    import onnx

    model = onnx.load(locate("policy", "crazyflie"))
    model.doc_string = " " * (size - model.ByteSize() - 5)  # which its tag and length take
    path = saved("p.onnx", model.SerializeToString())
    return python("from symtrack_ros.control.policy import *", f"load_policy({str(path)!r})")


def group_bytes(size: int) -> Command:
    identity = {"body": np.eye(3).tolist(), "rotors": [0, 1, 2, 3]}
    group = {"vehicle": load_vehicle("crazyflie").model_dump(), "elements": [identity]}
    return train("crazyflie", "--symmetry", saved("s.json", json.dumps(group).ljust(size)))


def elements(count: int) -> Command:
    return *SYMTRACK, "discover", f"D{-(-count // 2)}", "--out", FOLDER, "--force"


def transitions(count: int) -> Command:
    return *SYMTRACK, "discover", "crazyflie", "--samples", count, "--out", FOLDER, "--force"


def entries(states: int, actions: int) -> Command:
    """Of a linear system."""
    return python(
        "import numpy as np",
        "from symtrack_ros.symmetry.discovery.model import Samples",
        "from symtrack_ros.symmetry.discovery.search import discover",
        "rng = np.random.default_rng(0)",
        f"s, a = (rng.uniform(-1, 1, (10_000, n)) for n in ({states}, {actions}))",
        f"after = 0.9 * s + a @ rng.normal(size=({actions}, {states}))",
        "discover(Samples(s, a, -(s * s).sum(axis=1), after, np.zeros(len(s)), False))",
    )


def stretches(count: int) -> list[np.ndarray]:
    """The microseconds of a log at 500 Hz."""
    return np.array_split(2000 * np.arange(1, count + 1), 1 + count // 10_000)


def write_csv(count: int) -> Path:
    with (path := FOLDER / "log.csv").open("w") as file:
        file.write("t_us,x,y,z,ref_x,ref_y,ref_z\n")
        for stamps in stretches(count):
            file.writelines(f"{stamp},0.01,0,1,0,0,1\n" for stamp in stamps.tolist())
    return path


def record(opcode: int, body: bytes) -> bytes:
    return struct.pack("<BQ", opcode, len(body)) + body


def text(words: str) -> bytes:
    return struct.pack("<I", len(words)) + words.encode()


def chunk(records: bytes) -> bytes:
    import zstandard

    packed = zstandard.compress(records, 1)
    sizes = struct.pack("<16xQ4x", len(records)) + text("zstd") + struct.pack("<Q", len(packed))
    return record(6, sizes + packed)


def write_mcap(count: int, extra: bytes = b"") -> Path:
    """Poses and, a tenth as often, setpoints. No writer is quick enough for so many."""
    head = np.dtype("u1,<u8,<u2,V4,<u8,V8,>u2,V2,<u4,<u4,<u4,V4").descr
    layout = np.dtype([*head, ("pose", "<f8", 7)])
    magic, counts = b"\x89MCAP0\r\n", [0, 0]
    definitions = record(3, b"\1\0" + text("geometry_msgs/msg/PoseStamped"))
    for channel, topic in enumerate(["/pose", "/setpoint"]):
        definitions += record(4, struct.pack("<HH", channel, 1) + text(topic) + text("cdr"))
    with (path := FOLDER / "log.mcap").open("wb") as file:
        file.write(magic + definitions)
        for stamps in stretches(count):
            for channel, times in enumerate([stamps, stamps[::10]]):
                rows = np.zeros(len(times), layout)
                rows["f0"], rows["f1"], rows["f2"] = 5, layout.itemsize - 9, channel
                rows["f6"], rows["f10"], rows["pose"] = 1, 1, [0.01 * channel, 0, 1, 0, 0, 0, 1]
                rows["f8"], rows["f9"] = np.divmod(1000 * times, 10**9)
                file.write(chunk(rows.tobytes()))
                counts[channel] += len(rows)
        file.write(extra)
        totals = struct.pack("<Q34xIHQHQ", sum(counts), 20, 0, counts[0], 1, counts[1])
        footer = record(2, struct.pack("<Q12x", file.tell()))
        file.write(definitions + record(11, totals) + footer + magic)
    return path


def bag_with_metadata(count: int) -> Command:
    topic = {"name": "/pose", "type": "geometry_msgs/msg/PoseStamped"}
    told = {
        "relative_file_paths": [write_mcap(count).name],
        "topics_with_message_count": [{"topic_metadata": topic, "message_count": count}],
    }
    return evaluate(saved("metadata.yaml", {"rosbag2_bagfile_information": told}))


def write_ulog(path: Path, count: int) -> Path:
    layout = np.dtype(
        [("size", "<u2"), ("type", "S1"), ("id", "<u2"), ("t", "<u8"), ("v", "<f4", 6)]
    )
    fields = "uint64_t timestamp;" + "".join(
        f"float {x};" for x in ["x", "y", "z", "vx", "vy", "vz"]
    )
    names = "vehicle_local_position", "vehicle_local_position_setpoint"
    bodies = [b"F" + f"{name}:{fields}".encode() for name in names]
    bodies += [struct.pack("<cBH", b"A", 0, i) + name.encode() for i, name in enumerate(names)]
    with path.open("wb") as file:
        file.write(b"ULog\x01\x12\x35\x01" + bytes(8))
        file.writelines(struct.pack("<H", len(body) - 1) + body for body in bodies)
        for stamps in stretches(count):
            for key, times in enumerate([stamps, stamps[::10]]):
                rows = np.zeros(len(times), layout)
                rows["size"], rows["type"], rows["id"] = layout.itemsize - 3, b"D", key
                rows["t"], rows["v"] = times, [0.01 * key, 0, -1, 0, 0, 0]
                file.write(rows.tobytes())
    return path


def ulog_samples(count: int) -> Command:
    return evaluate(write_ulog(FOLDER / "log.ulg", count))


def message_bytes(size: int) -> Command:
    import zstandard

    packed = zstandard.compress(b"\0\1" + bytes(size - 2))
    return evaluate(write_mcap(1000, record(5, bytes(22) + packed)))


def chunk_bytes(size: int) -> Command:
    """One that is too large is left out, with a note."""
    return evaluate(write_mcap(1000, chunk(record(0x80, bytes(size - 9)))))


def expansion(factor: int) -> Command:
    import zstandard

    packed = zstandard.compress(write_mcap(1000).read_bytes().ljust(factor * MIB, b"\0"))
    filler = struct.pack("<II", 0x184D2A50, rest := MIB - len(packed) - 8) + bytes(rest)
    return evaluate(saved("log.mcap.zstd", packed + filler))


class Limit(NamedTuple):
    name: str
    most: int
    command: Callable[[int], Command]
    cap: int = 2  # GiB of address space


LIMITS = [
    Limit("bytes of a vehicle", MIB, vehicle_bytes),
    Limit("rotors", 16, rotors, 6),
    Limit("periods of delay", 25, delay, 6),
    Limit("bytes of a mission", 4 * MIB, mission_bytes),
    Limit("values of a mission", 800_000, lambda count: mission_values(count - 1000)),
    Limit("bytes of a table", 16 * MIB, table_bytes),
    Limit("waypoints in YAML", 20_000, listed_waypoints),
    Limit("waypoints in a table", 20_000, table_waypoints),
    Limit("waypoints with laps", 20_000, lapped_waypoints),
    Limit("pieces", 20_000, pieces),
    Limit("cycles", 10_000, cycles),
    Limit("steps", 200, steps),
    Limit("seconds of a mission", 24 * 3600, lambda duration: seconds(duration - 3)),
    Limit("points of minimum_snap", 200_000, points),
    Limit("bytes of a policy", 16 * MIB, policy_bytes),
    Limit("bytes of a group", 16 * MIB, group_bytes, 6),
    Limit("elements of a group", 128, elements),
    Limit("transitions to discover from", 200_000, transitions, 4),
    Limit("entries of a state", 32, lambda count: entries(count, 2)),
    Limit("entries of an action", 16, lambda count: entries(16, count)),
    Limit("logs compared", 10, lambda count: evaluate(*[write_csv(500_000)] * count)),
    Limit("samples in a table", 20_000_000, lambda count: evaluate(write_csv(count)), 10),
    Limit("samples in a bag", 20_000_000, bag_with_metadata, 10),
    Limit("samples in a lone MCAP", 20_000_000, lambda count: evaluate(write_mcap(count)), 10),
    Limit("samples in a ULog", 20_000_000, ulog_samples, 10),
    Limit("bytes of a message", 64 * MIB, message_bytes),
    Limit("bytes of a chunk", 512 * MIB, chunk_bytes),
    Limit("expansion of a compressed bag", 1000, expansion),
]


def prepare(index: int, size: int) -> Command:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    return LIMITS[index].command(size)


def measure(command: Command, cap: int) -> dict[str, object]:
    def confine() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (cap << 30, cap << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (PATIENCE, PATIENCE))

    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, command)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"MALLOC_ARENA_MAX": "2"},  # each arena reserves 64 MiB of addresses
        preexec_fn=confine,
    ) as process:
        errors = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    last = errors.strip().rpartition("\n")[2].replace(f"{FOLDER}/", "")
    return {
        "status": "crash" if "Traceback" in errors else os.waitstatus_to_exitcode(status),
        "s": round(time.perf_counter() - started, 1),
        "CPU s": round(usage.ru_utime + usage.ru_stime, 1),
        "peak MB": usage.ru_maxrss >> 10,
        "message": last[:100] if status else "",
    }


def run(words: tuple[str, ...] = ("",)) -> Rows:
    rows = []
    for index, (name, most, _, cap) in enumerate(LIMITS):
        for size in (most // 4, most, most + 1) * any(word in name for word in words):
            # Elsewhere, since a child's peak memory begins at its parent's.
            (command,) = in_processes(prepare, [(index, size)], 1)
            rows.append({"limit": name, "size": size, "cap GiB": cap} | measure(command, cap))
            print(*rows[-1].values(), flush=True)
    shutil.rmtree(FOLDER, ignore_errors=True)
    return rows


if __name__ == "__main__":
    run(tuple(sys.argv[1:]) or ("",))
