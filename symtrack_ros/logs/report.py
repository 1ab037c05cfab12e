"""One self-contained HTML page about one flight, or several side by side."""

import html
from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import pydantic_core
from plotly.offline import get_plotlyjs

from symtrack_ros.geometry import Floats, Indices
from symtrack_ros.logs import wire
from symtrack_ros.logs.flight import FlightLog
from symtrack_ros.logs.metrics import ErrorSeries, Scope
from symtrack_ros.vehicles.state import POSITION

MOST_POINTS = 4000  # per line, which bounds the page's size
_MOST_CHANNELS, _MOST_PHASES, _LONGEST_TEXT = 16, 200, 2000
_DEGREES = 180 / np.pi
_FIGURES = [  # label, metric, factor, unit; the first six are the headline
    ("Position RMSE", "position_rmse_m", 1e3, "mm"),
    ("Largest position error", "position_max_m", 1e3, "mm"),
    ("Delay", "delay_s", 1e3, "ms"),
    ("RMSE without the delay", "position_rmse_without_delay_m", 1e3, "mm"),
    ("Attitude RMSE", "attitude_rmse_rad", _DEGREES, "°"),
    ("Duration", "duration_s", 1, "s"),
    ("Velocity RMSE", "velocity_rmse_m_s", 1e3, "mm/s"),
    ("Yaw RMSE", "yaw_rmse_rad", _DEGREES, "°"),
    ("Rate RMSE", "rate_rmse_rad_s", _DEGREES, "°/s"),
    ("Saturated", "saturation", 100, "%"),
    ("Chatter", "chatter", 100, "%"),
    ("Longest gap in commands", "command_period_max_s", 1e3, "ms"),
]
_PLOTS = {  # of each quantity's error: the axis, and the factor to its unit
    "position": ("position error, mm", 1e3),
    "velocity": ("velocity error, mm/s", 1e3),
    "attitude": ("attitude error, °", _DEGREES),
    "yaw": ("attitude error, °", _DEGREES),
    "rate": ("rate error, °/s", _DEGREES),
}


def _extremes(values: Floats, most: int) -> Indices:
    """Of a long series, the lowest and highest sample of each stretch, so no spike is lost."""
    if len(values) <= most:
        return np.arange(len(values))
    length = -(-2 * len(values) // most)
    stretches = np.pad(values, (0, -len(values) % length), "edge").reshape(-1, length)
    starts = length * np.arange(len(stretches))
    kept = np.unique([starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1)])
    return kept.clip(max=len(values) - 1)


def _command_axis(log: FlightLog, channel: str) -> str:
    if wire.is_rate(channel):
        return "rate command, rad/s"
    if channel.startswith(("torque", "force", "rotor", "thrust")):
        return "torque, N m" if channel.startswith("torque") else "force, N"
    return "motor signal" if log.signals else "command"


def drawing(log: FlightLog, errors: ErrorSeries, scope: Scope, count: int) -> dict[str, Any]:
    """What the page plots of one of `count` logs. Logs that are compared start together."""
    shown = np.flatnonzero(errors.scored & scope(log.state.times))
    times, most = log.state.times[shown], MOST_POINTS // (1 + count // 3)
    origin = log.state.times[0] if count == 1 else times[0]
    lines = []

    def add(name: str, axis: str, moments: Floats, values: Floats) -> None:
        if (finite := np.isfinite(values)).any():
            kept = np.flatnonzero(finite)[_extremes(values[finite], most)]
            x, y = (moments[kept] - origin).round(4), values[kept].round(5)
            gaps = 1 + np.flatnonzero(np.diff(x) > max(1.0, 10 * (x[-1] - x[0]) / len(x)))
            x, y = (np.insert(each, gaps, np.nan).tolist() for each in (x, y))
            lines.append({"name": _text(name, 60), "axis": axis, "x": x, "y": y})

    for quantity, (axis, factor) in _PLOTS.items():
        if quantity == "position" and count == 1:
            for name, offset in zip("xyz", errors.offsets, strict=True):
                add(name, axis, times, factor * offset[shown])
        elif quantity != "yaw" or count == 1:
            add(quantity, axis, times, factor * errors.sizes[quantity][shown])
    sent, commands = log.commands
    sent_then = slice(*np.searchsorted(sent, times[[0, -1]]))
    for name, values in zip(log.channels[: _MOST_CHANNELS * (count == 1)], commands, strict=False):
        add(name, _command_axis(log, name), sent[sent_then], values[sent_then])

    path = shown[np.union1d(_extremes(errors.sizes["position"][shown], most), [0, len(shown) - 1])]
    flown = log.state.values[POSITION][:, path]
    ends = [*(phase.time for phase in log.phases[1:]), times[-1]]
    spans = (
        (name, max(start, times[0]), min(end, times[-1]))
        for (start, name), end in zip(log.phases, ends, strict=False)
    )
    return {
        "name": _text(_short_name(log.name), 60),
        "times": (log.state.times[path] - origin).round(4).tolist(),
        "flown": flown.round(4).tolist(),
        "reference": (flown - errors.offsets[:, path]).round(4).tolist(),
        "error": (1e3 * errors.sizes["position"][path]).round(2).tolist(),
        "lines": lines,
        "phases": [
            {"name": _text(name, 30), "start": float(start - origin), "end": float(end - origin)}
            for name, start, end in spans
            if end > start
        ][:_MOST_PHASES],
    }


def _short_name(name: str) -> str:
    path = Path(name)
    return (path.resolve().parent if path.name == "bag" else path).name or name


def _text(value: object, most: int = _LONGEST_TEXT) -> str:
    """Text from a log stays text: the page and plotly both read tags."""
    return html.escape(str(value)[:most].encode(errors="replace").decode(), quote=False)


def _table(head: Sequence[object], rows: Iterable[Sequence[object]], kind: str = "") -> str:
    body = "".join("<tr>" + "".join(f"<td>{_text(cell)}" for cell in row) for row in rows)
    headings = "".join(f"<th>{_text(cell)}" for cell in head)
    return f'<div class="scroll"><table class="{kind}"><tr>{headings}{body}</table></div>' * bool(
        body
    )


def _figures(label: str, pairs: list[tuple[str, dict[str, Any]]]) -> str:
    figures = [each for each in _FIGURES if any(each[1] in metrics for _, metrics in pairs)]
    cells = (
        [name, *(f"{factor * m[key]:.1f}" if key in m else "" for _, key, factor, _ in figures)]
        for name, m in pairs
    )
    return _table([label, *(f"{name}, {unit}" for name, _, _, unit in figures)], cells, "numbers")


def _folded(title: str, content: str, is_open: bool = False) -> str:
    tag = "<details open>" if is_open else "<details>"
    return f"{tag}<summary>{title}</summary>{content}</details>" * bool(content)


def _sections(summary: dict[str, Any], alone: bool) -> str:
    by_phase, setup = summary["phases"], summary["setup"]
    keys = [key for key, value in summary.items() if type(value) in (int, float)]
    everything = (
        [key, *(f"{m[key]:.5g}" if key in m else "" for m in (summary, *by_phase.values()))]
        for key in keys
    )
    settings = [
        [node, f"{group} {key}".removeprefix("parameters"), str(value)]
        for node, told in setup.items()
        for group, values in told.items()
        for key, value in (values.items() if isinstance(values, dict) else [("", values)])
    ]
    events = ([f"{event['time_s']:.2f}", event["text"][:300]] for event in summary["events"])
    return "".join(
        [
            "" if alone else f"<h2>{_text(summary['log'])}</h2>",
            _folded(
                "By phase", _figures("Phase", list(by_phase.items())) * (len(by_phase) > 1), alone
            ),
            _folded("Events", _table(["Time, s", "Event"], events), alone),
            _folded("All metrics", _table(["Metric", "Scored", *by_phase], everything, "numbers")),
            _folded("Policy and parameters", _table(["Node", "Name", "Value"], settings[:500])),
        ]
    )


def page(summaries: list[dict[str, Any]], drawings: list[dict[str, Any]]) -> str:
    first, alone = summaries[0], len(summaries) == 1
    start, end = first["window_s"]
    scope = [f"phase {first['phase']}"] * bool(alone and first["phase"])
    scope += [f"{word} {x:g} s" for word, x in (("from", start), ("to", end)) if x is not None]
    tiles = "".join(
        f"<div><b>{factor * first[key]:.1f} {unit}</b>{label}</div>"
        for label, key, factor, unit in _FIGURES[:6]
        if key in first
    )
    notes = (
        f'<p class="note">{_text(note if alone else each["log"] + ": " + note)}</p>'
        for each in summaries
        for note in each["notes"][:20]
    )
    template = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return Template(template).substitute(
        title="Flight report" if alone else f"{len(summaries)} flights compared",
        name=_text(" · ".join([*[first["log"]] * alone, *scope])),
        notes="".join(notes),
        headline=f'<div class="tiles">{tiles}</div>'
        if alone
        else _figures(
            "Log", [(", ".join(filter(None, [x["log"], x["phase"]])), x) for x in summaries]
        ),
        sections="".join(_sections(each, alone) for each in summaries),
        data=pydantic_core.to_json(drawings, inf_nan_mode="null").decode().replace("<", r"\u003c"),
        plotly=get_plotlyjs(),
    )
