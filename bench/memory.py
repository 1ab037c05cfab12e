"""The controller's resident memory through an hour of simulated flight."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np

from bench.common import Rows
from symtrack_ros.nodes.graphs import runner
from symtrack_ros.nodes.graphs.simulation import SimulationOptions, simulation
from symtrack_ros.planning.mission import load_mission


def resident_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 2**20


def run() -> Rows:
    mission = load_mission("figure_eight").model_dump()
    mission["lissajous"]["laps"] = 3600 / mission["lissajous"]["period"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "hour.yaml").write_text(json.dumps(mission))
        flight = simulation(SimulationOptions(mission=f"{folder}/hour.yaml", out=folder))
        processes = {
            node.name: runner.start_node(flight, node, Path(folder)) for node in flight.nodes
        }
        started, sizes = time.monotonic(), []
        try:
            while all(process.poll() is None for process in processes.values()):
                sizes.append([resident_megabytes(process.pid) for process in processes.values()])
                time.sleep(1.0)
        finally:
            runner.end(list(processes.values()))
        print(f"An hour flown in {time.monotonic() - started:.0f} s.", flight.conclude())
    marks = {f"MB at {share}%": share * (len(sizes) - 2) // 100 for share in (5, 50, 100)}
    return [
        {"node": name} | {label: float(series[index]) for label, index in marks.items()}
        for name, series in zip(processes, np.transpose(sizes), strict=True)
    ]
