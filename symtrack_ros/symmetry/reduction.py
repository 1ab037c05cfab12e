"""A symmetry of a tracking problem as a value, with the MDP homomorphism that it gives.

Theorems and equations in this package are those of "Leveraging Symmetry to Accelerate Learning of
Trajectory Tracking Controllers for Free-Flying Robotic Systems".
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from symtrack_ros.geometry import Scalars
from symtrack_ros.vehicles.state import Reference, State

Features = Mapping[str, Scalars]  # named vectors of any length
ActionMap = Callable[[State, Reference, Scalars], Scalars]


def _same_action(*arguments: Scalars) -> Scalars:
    return arguments[-1]


@dataclass(frozen=True)
class Reduction:
    """A group element g is `dimension` numbers. `check_reduction` tests the whole value.

    The last three are left out where the group does not act on actions.
    """

    group: str  # its name
    dimension: int
    act: Callable[[Scalars, State], State]  # Υ(g, x)
    reduce: Callable[[State, Reference], Features]  # p(s)
    act_on_action: Callable[[Scalars, Scalars], Scalars] = _same_action  # Θ(g, u)
    reduce_action: ActionMap = _same_action  # h(s, a)
    lift: ActionMap = _same_action  # the inverse of h(s, ·)
