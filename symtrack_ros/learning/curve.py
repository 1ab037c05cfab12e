"""Draws the learning curve."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from symtrack_ros.files import replacing
from symtrack_ros.geometry import Array


def draw_curve(path: Path, title: str, laws: Sequence[str], errors: Array) -> None:
    """`errors` is (steps, laws, seeds), in m."""
    figure = Figure(figsize=(7, 4))
    axes = figure.subplots()
    for index, law in enumerate(laws):
        lines = axes.semilogy(1e3 * errors[:, index], color=f"C{index}", linewidth=0.8, alpha=0.8)
        lines[0].set_label(law)
    axes.set(xlabel="step of training", ylabel="median position error, mm")
    axes.set_title(title, parse_math=False)
    axes.grid(which="both", alpha=0.3)
    axes.legend()
    with replacing(path) as scratch:
        figure.savefig(scratch)
