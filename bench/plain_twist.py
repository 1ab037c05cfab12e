"""A plug-in: equations 53 and 59 as the paper writes them, with the twist and not its error."""

import dataclasses

from symtrack_ros.symmetry import rigid
from symtrack_ros.symmetry.catalog import REDUCTIONS
from symtrack_ros.symmetry.reduction import Features, Reduction
from symtrack_ros.vehicles.state import Reference, State


def with_plain_twist(reduction: Reduction) -> Reduction:
    def reduce(state: State, reference: Reference) -> Features:
        features = dict(reduction.reduce(state, reference))
        del features["velocity_error"], features["rate_error"]
        return features | {"velocity": state.body_velocity(), "rate": state.rate}

    return dataclasses.replace(reduction, reduce=reduce)


REDUCTIONS["free_flyer"]["plain-twist"] = with_plain_twist(rigid.SE3)
REDUCTIONS["multirotor"]["plain-twist"] = with_plain_twist(rigid.SE2_R)
