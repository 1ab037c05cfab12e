"""Evaluates a bag into metrics.json and one self-contained HTML page."""

import html
import json
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from numpy.typing import NDArray
from plotly.offline import get_plotlyjs

from symtrack_ros.files import replacing
from symtrack_ros.logs import wire
from symtrack_ros.logs.bag import FlightLog, read_bag
from symtrack_ros.logs.metrics import Tracking, align, summarize

MOST_POINTS = 4000  # per line, which bounds the page's size
_TILES = [  # label, metric, factor, unit
    ("Position RMSE", "position_rmse_m", 1e3, "mm"),
    ("Largest position error", "position_max_m", 1e3, "mm"),
    ("Velocity RMSE", "velocity_rmse_m_s", 1e3, "mm/s"),
    ("Attitude RMSE", "attitude_rmse_rad", 180 / np.pi, "°"),
    ("Delay", "delay_s", 1e3, "ms"),
    ("Duration", "duration_s", 1, "s"),
]


def evaluate(bag: Path, out: Path, namespace: str | None = None) -> dict[str, float]:
    """Write `out`/metrics.json and `out`/report.html, and return the metrics."""
    log = read_bag(bag, namespace)
    tracking = align(log)
    metrics = summarize(log, tracking)
    files = {
        "metrics.json": json.dumps(metrics, indent=2) + "\n",
        "report.html": _page(log, tracking, metrics),
    }
    for name, text in files.items():
        with replacing(out / name) as scratch:
            scratch.write_text(text, encoding="utf-8")
    return metrics


def headline(metrics: dict[str, float]) -> str:
    return (
        f"Position RMSE {1e3 * metrics['position_rmse_m']:.1f} mm, at most "
        f"{1e3 * metrics['position_max_m']:.1f} mm, over {metrics['duration_s']:.1f} s"
    )


def _line(
    name: str, row: int, times: NDArray[np.float64], values: NDArray[np.float64]
) -> dict[str, Any]:
    """A long series keeps the lowest and highest sample of each stretch, so no spike is lost."""
    kept = np.arange(len(times))
    if len(times) > MOST_POINTS:
        stretches = np.array_split(kept, MOST_POINTS // 2)
        kept = np.unique([s[[values[s].argmin(), values[s].argmax()]] for s in stretches])
    return {
        "name": html.escape(name),  # plotly reads tags in names
        "row": row,
        "x": times[kept].round(4).tolist(),
        "y": values[kept].round(5).tolist(),
    }


def _turns(channel: str) -> bool:
    return wire.is_rate(channel) or channel.startswith("torque")


def _page(log: FlightLog, tracking: Tracking, metrics: dict[str, float]) -> str:
    start, stride = tracking.times[0], 1 + len(tracking.times) // MOST_POINTS
    times, errors = tracking.times - start, tracking.errors()
    offsets = tracking.state.position - tracking.reference.position
    lines = [
        *(_line(axis, 0, times, 1e3 * offset) for axis, offset in zip("xyz", offsets, strict=True)),
        *(_line(name, 1, times, np.degrees(errors[f"{name} rad"])) for name in ("attitude", "yaw")),
        *(
            _line(name, 2 + _turns(name), log.commands.times - start, values)
            for name, values in zip(log.channels, log.commands.values, strict=True)
        ),
    ]
    data = {
        "flown": np.round(tracking.state.position, 4)[:, ::stride].tolist(),
        "reference": np.round(tracking.reference.position, 4)[:, ::stride].tolist(),
        "error": np.round(1e3 * errors["position m"][::stride], 2).tolist(),
        "lines": lines,
        "turning": "rate command, rad/s"
        if any(map(wire.is_rate, log.channels))
        else "torque command, N m",
    }
    template = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return Template(template).substitute(
        name=html.escape(log.name),
        tiles="".join(
            f"<div><b>{factor * metrics[key]:.1f} {unit}</b>{label}</div>"
            for label, key, factor, unit in _TILES
        ),
        rows="".join(f"<tr><td>{key}<td>{value:.5g}" for key, value in metrics.items()),
        data=json.dumps(data).replace("<", r"\u003c"),
        plotly=get_plotlyjs(),
    )
