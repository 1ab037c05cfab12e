"""The time-reversal paper's curves, and a table with intervals, from a study's records."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from symtrack_ros.geometry import Array
from symtrack_ros.learning.offpolicy.problem import Benchmark
from symtrack_ros.research.reporting import column, interval, markdown, publish, solved
from symtrack_ros.studies.jobs import Groups, Record

_HEADINGS = "Variant", "Solved", "k steps to solve", "Final return", "Mean return", "Seconds"
_LEGEND = (
    "Means over the seeds, ± their 95% intervals (Student's; Welch's for the difference). "
    "An unsolved run counts as its whole length.\n"
)


def _measures(group: list[Record]) -> Array:
    """(measures, seeds)"""
    steps = np.fmin(column(group, "steps_to_solve"), column(group, "steps"))
    return np.array([1e-3 * steps, column(group, "return"), column(group, "mean_return")])


def table(groups: Groups) -> str:
    lines = []
    for variant, group in groups.items():
        cells = (interval(values.mean(), values) for values in _measures(group))
        lines.append([variant, solved(group), *cells, f"{column(group, 'seconds').mean():.0f}"])
    if len(groups) == 2:
        pairs = zip(*map(_measures, groups.values()), strict=True)
        cells = (interval(b.mean() - a.mean(), a, b) for a, b in pairs)
        lines.append(["difference", "", *cells, ""])
    return f"{markdown(_HEADINGS, lines)}\n{_LEGEND}"


def write(groups: Groups, benchmark: Benchmark, feasibility: object, out: Path) -> str:
    """The plot has each variant's mean over the seeds, in a band of one standard deviation."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for variant, group in groups.items():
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
    facts = {"feasibility.json": feasibility}
    return publish(out, groups, table(groups), {"learning.png": figure}, facts)
