"""The time-reversal paper's curves, and a table with intervals, from a study's records."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from symtrack_ros.files import replacing
from symtrack_ros.geometry import Array
from symtrack_ros.learning.offpolicy.problem import Benchmark
from symtrack_ros.studies.paper_report import Records, by_variant, markdown

_HEADINGS = "Variant", "Solved", "k steps to solve", "Final return", "Mean return", "Seconds"
_LEGEND = (
    "Means over the seeds, ± their 95% intervals (Student's; Welch's for the difference). "
    "An unsolved run counts as its whole length.\n"
)


def _measures(group: Records) -> Array:
    """(measures, seeds)"""
    rows = [record["row"] for record in group]
    steps = [1e-3 * (row["steps_to_solve"] or row["steps"]) for row in rows]
    return np.array([steps, *([row[key] for row in rows] for key in ("return", "mean_return"))])


def half_width(*samples: Array) -> float:
    """Of the 95% interval of one sample's mean, or of the difference of two samples' means."""
    if min(map(len, samples)) < 2:
        return np.inf
    variances = np.array([np.var(each, ddof=1) / len(each) for each in samples])
    if not variances.any():
        return 0.0
    freedom = variances.sum() ** 2 / np.sum(variances**2 / [len(each) - 1 for each in samples])
    return float(stats.t.ppf(0.975, freedom) * np.sqrt(variances.sum()))


def _cell(value: float, *samples: Array) -> str:
    half = half_width(*samples)
    return f"{value:.1f} ± {half:.1f}" if half < np.inf else f"{value:.1f}"


def table(records: Records) -> str:
    groups, lines = by_variant(records), []
    for variant, group in groups.items():
        solved = sum(record["row"]["steps_to_solve"] is not None for record in group)
        seconds = np.mean([record["row"]["seconds"] for record in group])
        cells = (_cell(values.mean(), values) for values in _measures(group))
        lines.append([variant, f"{solved} of {len(group)}", *cells, f"{seconds:.0f}"])
    if len(groups) == 2:
        pairs = zip(*map(_measures, groups.values()), strict=True)
        lines.append(["difference", "", *(_cell(b.mean() - a.mean(), a, b) for a, b in pairs), ""])
    return f"{markdown(_HEADINGS, lines)}\n{_LEGEND}"


def draw(records: Records, benchmark: Benchmark, out: Path) -> None:
    """Each variant's mean over the seeds, in a band of one standard deviation."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for variant, group in by_variant(records).items():
        steps, returns = group[0]["curves"]["steps"], [each["curves"]["return"] for each in group]
        mean, deviation = np.mean(returns, axis=0), np.std(returns, axis=0)
        axes.plot(steps, mean, ".-", label=variant)
        axes.fill_between(steps, mean - deviation, mean + deviation, alpha=0.2)
    if benchmark.solved is not None:
        axes.axhline(benchmark.solved, color="gray", linestyle="--", label="solved")
    axes.set(xlabel="transitions", ylabel="return in evaluation")
    axes.set_title(benchmark.name, parse_math=False)
    axes.grid(alpha=0.3)
    axes.legend()
    with replacing(out / "learning.png") as scratch:
        figure.savefig(scratch)
