"""The figure-eight through each stand-in autopilot and the real nodes, from three headings."""

import json
import math
import subprocess

import numpy as np
from mcap.reader import make_reader

from bench.common import OUT, SYMTRACK, Rows


def rehearse(autopilot: str, degrees: int) -> dict[str, object]:
    out = OUT / "rehearsal" / f"{autopilot}-{degrees}"
    out.mkdir(parents=True, exist_ok=True)
    figure = {"period": 5.5, "yaw": math.radians(degrees)}
    (out / "mission.yaml").write_text(json.dumps({"figure_eight": figure}))
    arguments = [out / "mission.yaml", "--policy", "crazyflie-rates", "--autopilot", autopilot]
    command = [*SYMTRACK, "fly", *arguments, "--out", out, "--force"]
    subprocess.run(command, check=True, capture_output=True)
    metrics, fate = (json.loads((out / f"{n}.json").read_text()) for n in ("metrics", "rehearsal"))
    with (out / "bag" / "bag.mcap").open("rb") as file:
        sent = [m.log_time for *_, m in make_reader(file).iter_messages(["/supervisor/command"])]
    return {
        "autopilot": autopilot,
        "yaw": degrees,
        "RMSE mm": 1e3 * metrics["position_rmse_m"],
        "touchdown m/s": fate["touchdown_speed_m_s"],
        "longest gap ms": 1e-6 * float(np.diff(sent).max()),
        "policy fault": fate["policy_fault"],
    }


def run() -> Rows:
    autopilots = "px4", "ardupilot", "crazyflie"
    return [rehearse(autopilot, degrees) for autopilot in autopilots for degrees in (0, 90, 180)]
