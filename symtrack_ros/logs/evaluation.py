"""Evaluates logs into metrics.json and report.html, and judges them against limits."""

import difflib
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import make_writable_folder, replacing_together, write_json
from symtrack_ros.geometry import Flags, Floats
from symtrack_ros.logs import report
from symtrack_ros.logs.flight import FlightLog
from symtrack_ros.logs.metrics import LONGEST_DELAY, Scope, summarize, tracking_errors
from symtrack_ros.logs.reading import read_log
from symtrack_ros.logs.report_files import REPORT_SIGNATURES
from symtrack_ros.logs.topics import Choice
from symtrack_ros.outputs import refuse_foreign_files

MOST_LOGS = 10
_MOST_EVENTS = 500
# Beside any other limit, as a flight that ends early has small errors.
IMPLIED_LIMITS = {"unscored_share": 0.1, "faults": 0, "cut_short": 0, "unfinished": 0}
_FAILURES = {"cut_short": "a part of the log is lost", "unfinished": "the mission did not finish"}
Summary = dict[str, Any]  # of one log: as in metrics.json, with its name and its setup


class ScoredSpan(NamedTuple):
    """What is scored. Times are in s from the log's first odometry."""

    start: float = -math.inf
    end: float = math.inf
    phase: str | None = None

    def scope(self, log: FlightLog, phase: str | None) -> Scope:
        origin = log.state.times[0]

        def chosen(times: Floats) -> Flags:
            within = (times >= origin + self.start - 1e-6) & (times <= origin + self.end + 1e-6)
            return within & log.during(times, phase) if phase else within

        return chosen


def _summary(log: FlightLog, window: ScoredSpan, count: int) -> tuple[Summary, dict[str, Any]]:
    """And what the report draws, which is small, so that only one log is held at a time."""
    errors, origin = tracking_errors(log), log.state.times[0]
    names = list(dict.fromkeys(phase.text for phase in log.phases))
    by_phase = {name: summarize(log, errors, window.scope(log, name)) for name in names}
    by_phase = {name: metrics for name, metrics in by_phase.items() if metrics}
    phase = window.phase or ("track" if "track" in by_phase else None)
    if phase or len(names) == 1:
        overall = by_phase.get(phase or names[0], {})
    else:
        delay = by_phase.get("cruise", {}).get("delay_s")  # the ground would distort it
        overall = summarize(log, errors, window.scope(log, None), delay)
    if overall and not overall["duration_s"]:
        raise SymtrackError(
            f"{log.name} has a position and a reference together only at {overall['samples']} "
            "separate moments, so there is no stretch of flight to score"
        )
    if not overall:
        scored = log.state.times[errors.scored] - origin
        raise SymtrackError(
            f"{log.name} has nothing to score in that window and phase: its phases are "
            f"{', '.join(names)}, and it has a reference from {scored.min(initial=math.inf):.1f} "
            f"to {scored.max(initial=0):.1f} s"
        )
    events = [{"time_s": round(time - origin, 3), "text": text} for time, text in log.events]
    notes = [*log.notes, *(f"The supervisor met a fault: {fault}" for fault in log.faults)]
    if log.unfinished:
        notes.append(f"The mission did not finish: {log.unfinished}")
    if overall["unscored_share"] > IMPLIED_LIMITS["unscored_share"]:
        notes.append(f"{overall['unscored_share']:.0%} of the flight lacks odometry or a reference")
    if abs(overall["delay_s"]) > LONGEST_DELAY:
        notes.append(f"The delay is beyond the {LONGEST_DELAY:g} s that are searched")
    summary = overall | {
        "faults": len(log.faults),
        "log": log.name,
        "phase": phase,
        "window_s": [x if math.isfinite(x) else None for x in window[:2]],
        "cut_short": log.cut_short,
        "unfinished": bool(log.unfinished),
        "notes": notes,
        "phases": by_phase,
        "events": events[:_MOST_EVENTS],
        "setup": log.setup,
    }
    drawn = window.scope(log, window.phase if count == 1 else phase)
    return summary, report.drawing(log, errors, drawn, count)


def evaluate_all(
    paths: Sequence[Path],
    out: Path,
    topics: Choice | None = None,
    columns: str | None = None,
    window: ScoredSpan | None = None,
) -> list[Summary]:
    """Write `out`/metrics.json and `out`/report.html."""
    if len(paths) > MOST_LOGS:
        raise SymtrackError(f"one report compares at most {MOST_LOGS} logs")
    results = [
        _summary(read_log(p, topics, columns), window or ScoredSpan(), len(paths)) for p in paths
    ]
    return _write(results, out)


def _write(results: list[tuple[Summary, dict[str, Any]]], out: Path) -> list[Summary]:
    """Replace the metrics and the report together, and return the summaries."""
    refuse_foreign_files(out, REPORT_SIGNATURES)
    summaries, drawings = map(list, zip(*results, strict=True))
    page = report.page(summaries, drawings)
    make_writable_folder(out)
    # Without the paths in the setup, so that a flight that is repeated gives the same file.
    stored = [{key: each[key] for key in each if key != "setup"} for each in summaries]
    if len(stored) == 1:
        del stored[0]["log"]
    with replacing_together([out / "metrics.json", out / "report.html"]) as scratch:
        metrics_file, report_file = scratch.values()
        write_json(metrics_file, stored[0] if len(stored) == 1 else {"logs": stored})
        report_file.write_text(page, encoding="utf-8", errors="replace")
    return summaries


def evaluate(path: Path, out: Path, name: str = "") -> Summary:
    """Evaluate one whole log. The report calls it `name`, if it is about to be moved there."""
    log = read_log(path)
    log.name = name or log.name
    return _write([_summary(log, ScoredSpan(), 1)], out)[0]


def headline(summary: Summary) -> str:
    return (
        f"Position RMSE {1e3 * summary['position_rmse_m']:.1f} mm, at most "
        f"{1e3 * summary['position_max_m']:.1f} mm, over {summary['duration_s']:.1f} s"
    )


def exceeded(summary: Summary, limits: Mapping[str, float]) -> list[str]:
    """A line for each limit that does not hold. One on a figure that the log lacks does not."""
    figures = {key: x for key, x in summary.items() if isinstance(x, int | float)}
    for phase, metrics in summary["phases"].items():
        figures |= {f"{phase}.{key}": value for key, value in metrics.items()}
    lines = []
    for key, most in ({**IMPLIED_LIMITS, **limits} if limits else {}).items():
        if key not in figures:
            close = difflib.get_close_matches(key, figures, n=1)
            lines.append(f"it has no {key}" + "".join(f"; it does have {name}" for name in close))
        elif key in _FAILURES and figures[key] > most:
            lines.append(f"{_FAILURES[key]}; --limit {key}=1 accepts that")
        elif abs(figures[key]) > most:
            lines.append(f"{key} is {figures[key]:.4g}, over the limit of {most:g}")
    return lines
