"""The discovery study's table, with intervals, and its curves."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from symtrack_ros.research.reporting import column, interval, markdown, publish, solved
from symtrack_ros.studies.jobs import Groups

_HEADINGS = "Variant", "Solved", "k steps to solve", "Over DQN's", "L from I", "L from −I"
_LEGEND = (
    "Means over the seeds, with 95% intervals: Student's, and a bootstrap's for the ratio. "
    "An unsolved run counts as its whole length, and steps spent on discovery count.\n"
)


def _table(groups: Groups) -> str:
    lines, rng = [], np.random.default_rng(0)
    plain = column(groups.get("dqn", []), "steps")
    for variant, group in groups.items():
        steps, ratio = column(group, "steps"), ""
        if len(plain) and variant != "dqn":
            ours, theirs = (rng.choice(x, (4000, len(x))).mean(axis=1) for x in (steps, plain))
            low, high = np.quantile(ours / theirs, [0.025, 0.975])
            ratio = f"{steps.mean() / plain.mean():.2f} ({low:.2f} to {high:.2f})"
        gaps = (column(group, key) for key in ("from_identity", "from_mirror"))
        medians = (f"{np.median(gap):.3f}" if len(gap) else "" for gap in gaps)
        thousands = interval(1e-3 * steps.mean(), 1e-3 * steps)
        lines.append([variant, solved(group), thousands, ratio, *medians])
    return f"{markdown(_HEADINGS, lines)}\n{_LEGEND}"


def write(groups: Groups, out: Path) -> str:
    """In the plot, a run that is solved keeps its last return."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    returns, shares = figure.subplots(1, 2, sharex=True)
    steps = np.linspace(0, max(column(group, "steps").max() for group in groups.values()), 300)
    for index, (variant, group) in enumerate(groups.items()):
        style = {"label": variant, "linestyle": "--" if index % 2 else "-"}
        curves = [np.interp(steps, x["curves"]["steps"], x["curves"]["return"]) for x in group]
        returns.plot(steps, np.mean(curves, axis=0), **style)
        done = column(group, "steps_to_solve") <= steps[:, None]
        shares.plot(steps, done.mean(axis=1), **style)
    returns.set(xlabel="transitions", ylabel="mean return in evaluation")
    shares.set(xlabel="transitions", ylabel="share of seeds solved")
    shares.legend()
    return publish(out, groups, _table(groups), {"learning.png": figure})
