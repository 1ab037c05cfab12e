"""Measures the noise of the odometry while the vehicle stands still."""

import math
from collections.abc import Sequence

import numpy as np

from symtrack_ros.autopilots.link import Finding
from symtrack_ros.safety.odometry import Arrival

# For each part of the state, the most RMS on an axis, and its unit. The shipped policies fly three
# times the noise of training; or, if the twist is derived from the poses, twice but not thrice.
LIMITS = {
    "position": (3.5, "mm"),
    "attitude": (0.8, "°"),
    "velocity": (0.17, "m/s"),
    "body rate": (0.6, "rad/s"),
}
_UNITS = np.array([1e3, math.degrees(1.0), 1.0, 1.0])
_FEWEST = 5  # samples, under which the check of the rate fails anyway


def noise_findings(arrivals: Sequence[Arrival]) -> list[Finding]:
    if len(arrivals) < _FEWEST:
        return []
    levels = zip(LIMITS.items(), _scatter(arrivals) * _UNITS, strict=True)
    parts = [(name, level, most, unit) for (name, (most, unit)), level in levels]
    seen = ", ".join(f"{level:.2g} {unit} in {name}" for name, level, _, unit in parts)
    excess = [f"{most:g} {unit} in {name}" for name, level, most, unit in parts if level > most]
    remedy = (
        f"The policy cannot fly more than {' or '.join(excess)}. Keep the vehicle still; calibrate "
        "the cameras or spread the markers; or fly on the autopilot's estimate"
    )
    return [Finding("odometry noise", not excess, seen, remedy)]


def _scatter(arrivals: Sequence[Arrival]) -> np.ndarray:
    """Return the RMS of each part about a cubic, as the vehicle may be drifting or settling."""
    origin = arrivals[0].state.attitude.inverse()
    rows = np.array(
        [
            (*state.position, *(origin * state.attitude).log(), *state.velocity, *state.rate)
            for _, _, state in arrivals
        ]
    )
    times = np.array([each.time - each.lateness for each in arrivals])
    curve = np.vander(times - times[0], 4)
    residuals = rows - curve @ np.linalg.lstsq(curve, rows, rcond=None)[0]
    return np.sqrt(np.square(residuals).reshape(-1, 4, 3).mean(axis=(0, 2)))
