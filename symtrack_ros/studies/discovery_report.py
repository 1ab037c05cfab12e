"""The discovery study's table, with intervals, and its curves."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from symtrack_ros.files import replacing
from symtrack_ros.studies.paper_report import Records, by_variant, markdown
from symtrack_ros.studies.time_reversal_report import half_width

_HEADINGS = "Variant", "Solved", "k steps to solve", "Over DQN's", "L from I", "L from −I"
_LEGEND = (
    "Means over the seeds, with 95% intervals: Student's, and a bootstrap's for the ratio. "
    "An unsolved run counts as its whole length, and steps spent on discovery count.\n"
)


def _column(group: Records, key: str) -> np.ndarray:
    return np.array([record["row"][key] for record in group if key in record["row"]], float)


def table(records: Records) -> str:
    groups, lines, rng = by_variant(records), [], np.random.default_rng(0)
    plain = _column(groups.get("dqn", []), "steps")
    for variant, group in groups.items():
        steps, ratio = _column(group, "steps"), ""
        if len(plain) and variant != "dqn":
            ours, theirs = (rng.choice(x, (4000, len(x))).mean(axis=1) for x in (steps, plain))
            low, high = np.quantile(ours / theirs, [0.025, 0.975])
            ratio = f"{steps.mean() / plain.mean():.2f} ({low:.2f} to {high:.2f})"
        solved = np.isfinite(_column(group, "steps_to_solve")).sum()
        gaps = (_column(group, key) for key in ("from_identity", "from_mirror"))
        lines.append(
            [
                variant,
                f"{solved} of {len(group)}",
                f"{1e-3 * steps.mean():.1f} ± {1e-3 * half_width(steps):.1f}",
                ratio,
                *(f"{np.median(gap):.3f}" if len(gap) else "" for gap in gaps),
            ]
        )
    return f"{markdown(_HEADINGS, lines)}\n{_LEGEND}"


def draw(records: Records, out: Path) -> None:
    """A run that is solved keeps its last return."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    returns, solved = figure.subplots(1, 2, sharex=True)
    steps = np.linspace(0, _column(records, "steps").max(), 300)
    for index, (variant, group) in enumerate(by_variant(records).items()):
        style = {"label": variant, "linestyle": "--" if index % 2 else "-"}
        curves = [np.interp(steps, x["curves"]["steps"], x["curves"]["return"]) for x in group]
        returns.plot(steps, np.mean(curves, axis=0), **style)
        solved.plot(
            steps, (_column(group, "steps_to_solve") <= steps[:, None]).mean(axis=1), **style
        )
    returns.set(xlabel="transitions", ylabel="mean return in evaluation")
    solved.set(xlabel="transitions", ylabel="share of seeds solved")
    solved.legend()
    with replacing(out / "learning.png") as scratch:
        figure.savefig(scratch)
