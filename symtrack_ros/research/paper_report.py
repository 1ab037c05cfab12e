"""The tracking paper's Table 1 and Figure 2, from a study's records."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from symtrack_ros.learning.mdp.task import Task
from symtrack_ros.research.reporting import markdown, publish
from symtrack_ros.studies.jobs import Groups

_TRANSLATION = [  # heading, key, factor
    ("Position, mean, cm", "position_mean_m", 100),
    ("RMS, cm", "position_rms_m", 100),
    ("Settled RMS, cm", "position_settled_rms_m", 100),
    ("Velocity, mean, cm/s", "velocity_mean_m_s", 100),
]
_ROTATION = [
    ("Attitude, mean, rad", "attitude_mean_rad", 1),
    ("Rate, mean, rad/s", "rate_mean_rad_s", 1),
]
_TRAINING = [
    ("Lost, %", "lost_share", 100),
    ("M steps to half a perfect return", "steps_to_return", 1e-6),
    ("Seconds", "seconds", 1),
]
_LEARNING = {
    "training_reward": "reward per step in training",
    "evaluation_return": "return in evaluation",
}
_ERRORS = {
    "position": "position error, m",
    "velocity": "velocity error, m/s",
    "attitude": "attitude error, rad",
    "rate": "rate error, rad/s",
}


def _cell(values: list[float | None], factor: float) -> str:
    known = [factor * value for value in values if value is not None]
    if not known:
        return "never"
    mean, deviation = np.mean(known), np.std(known, ddof=len(known) > 1)
    digits = max(0, 2 - int(np.floor(np.log10(mean)))) if mean > 0 else 0
    share = f" ({len(known)} of {len(values)})" if len(known) < len(values) else ""
    return f"{mean:.{digits}f} ± {deviation:.{digits}f}{share}"


def _table(groups: Groups, turns: bool) -> str:
    """Markdown: the mean and standard deviation over the seeds."""
    columns = _TRANSLATION + _ROTATION * turns + _TRAINING
    lines = []
    for variant, group in groups.items():
        cells = (_cell([each["row"][key] for each in group], factor) for _, key, factor in columns)
        lines.append([variant, *cells])
    return markdown(["Variant", *(heading for heading, _, _ in columns)], lines)


def _panels(groups: Groups, title: str, along: str, label: str, keys: dict[str, str]) -> Figure:
    """Each variant's mean over the seeds, in a band from the least to the most."""
    figure = Figure(figsize=(11, 1 + 1.6 * len(keys)), layout="constrained")
    figure.suptitle(title, parse_math=False)
    for axes, key in zip(figure.subplots(len(keys) // 2, 2).flat, keys, strict=True):
        for variant, group in groups.items():
            x, values = group[0]["curves"][along], np.array([r["curves"][key] for r in group])
            axes.plot(x, values.mean(axis=0), label=variant)
            axes.fill_between(x, values.min(axis=0), values.max(axis=0), alpha=0.2)
        axes.set(xlabel=label, ylabel=keys[key])
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    return figure


def write(groups: Groups, task: Task, out: Path) -> str:
    title, turns = task.vehicle.name, task.vehicle.turns
    learning = _panels(groups, title, "steps", "steps of the MDP", _LEARNING)
    for axes, best in zip(learning.axes, (1, task.steps), strict=True):
        # Early losses are many times the best reward, and on a linear scale would flatten the rest.
        axes.set_yscale("symlog", linthresh=best, linscale=2)
        axes.yaxis.set_major_locator(FixedLocator([best * x for x in (-100, -10, -1, 0, 0.5, 1)]))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.set_ylim(top=1.05 * best)
    errors = _panels(groups, title, "time", "time, s", dict([*_ERRORS.items()][: 2 + 2 * turns]))
    for axes in errors.axes:
        axes.set_yscale("log")
    figures = {"learning.png": learning, "errors.png": errors}
    return publish(out, groups, _table(groups, turns), figures)
