"""Single pieces that change a motion's velocity smoothly, wherever that leads."""

import numpy as np

from symtrack_ros.geometry import Floats
from symtrack_ros.planning.curves import TERMS, Curve
from symtrack_ros.planning.pieces import from_ends, powers


def glides(motion: Floats, durations: Floats, climb: float = 0.0) -> Curve:
    """A piece for each duration, from (orders, columns) to a steady `climb` (m/s) or to rest.

    Its velocity is a quintic, so it is continuous through jerk at both ends.
    """
    ends = np.zeros((len(durations), 6, motion.shape[1]))
    ends[:, :3], ends[:, 3, 2] = motion[1:4] * powers(durations, 4)[:, 1:], climb * durations
    pieces = np.zeros((len(durations), TERMS, motion.shape[1]))
    pieces[:, 0], pieces[:, 1:7] = motion[0], from_ends(3) @ ends / np.arange(1.0, 7.0)[:, None]
    return Curve(durations, pieces)
