"""What the studies' tables and plots share."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.special import stdtrit

from symtrack_ros.files import replacing_together, write_json
from symtrack_ros.geometry import Array
from symtrack_ros.studies.jobs import Groups, Record


def column(group: list[Record], key: str) -> Array:
    """Of the rows that have that key. A null becomes NaN."""
    return np.array([record["row"][key] for record in group if key in record["row"]], float)


def solved(group: list[Record]) -> str:
    return f"{np.isfinite(column(group, 'steps_to_solve')).sum()} of {len(group)}"


def half_width(*samples: Array) -> float:
    """Of the 95% interval of one sample's mean, or of the difference of two samples' means."""
    if min(map(len, samples)) < 2:
        return np.inf
    variances = np.array([np.var(each, ddof=1) / len(each) for each in samples])
    if not variances.any():
        return 0.0
    freedom = variances.sum() ** 2 / np.sum(variances**2 / [len(each) - 1 for each in samples])
    return float(stdtrit(freedom, 0.975) * np.sqrt(variances.sum()))


def interval(value: float, *samples: Array) -> str:
    """One seed gives none."""
    half = half_width(*samples)
    return f"{value:.1f} ± {half:.1f}" if half < np.inf else f"{value:.1f}"


def markdown(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = headings, ["---"] * len(headings), *rows
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def publish(
    out: Path,
    groups: Groups,
    table: str,
    figures: Mapping[str, Figure],
    facts: Mapping[str, object] | None = None,
) -> str:
    """Replace results.json, table.md and the other files together, and return the table.

    `figures` and `facts` are keyed by their files' names. Each fact is written as JSON.
    """
    rows = [record["row"] for group in groups.values() for record in group]
    documents = {"results.json": rows, **(facts or {})}
    with replacing_together(out / name for name in (*documents, "table.md", *figures)) as scratch:
        for name, document in documents.items():
            write_json(scratch[out / name], document)
        scratch[out / "table.md"].write_text(table, encoding="utf-8")
        for name, figure in figures.items():
            figure.savefig(scratch[out / name])
    return table
