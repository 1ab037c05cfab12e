"""Decides whether a trained policy may be written, and what to change if it may not."""

from typing import Any

from symtrack_ros.control.metadata import MOST_LOST, shortfall
from symtrack_ros.learning.settings import Settings
from symtrack_ros.vehicles import Multirotor, Vehicle
from symtrack_ros.vehicles.rotors import Model

LEAST_GAIN = 0.1  # of the untrained network's error

Scores = dict[str, Any]  # of "network", "geometric" and "untrained": a `Score` of either method


def failure(scores: Scores, vehicle: Vehicle, settings: Settings) -> str:
    """Return why one seed's policy must not be written and what to change, or "" if it may be.

    The geometric controller must pass too, as it flies whenever the network is not trusted.
    """
    subjects = {
        "network": "the network did not learn: on unseen references it",
        "geometric": "its geometric controller, which flies every take-off and landing,",
    }
    for law, subject in subjects.items():
        score = scores[law]
        median = score.position_median_m
        if problem := shortfall(score.lost_share, median, settings.max_error, "max_error"):
            remedy = _remedy(law, vehicle, settings)
            if score.lost_share <= MOST_LOST:
                remedy += "; or accept that error with a larger max_error"
            return f"{subject} {problem}. {remedy}"
    after, before = (scores[law].position_median_m for law in ("network", "untrained"))
    if after > (1 - LEAST_GAIN) * before:
        return (
            f"{subjects['network']} had a median error of {after:.3g} m, "
            f"against {before:.3g} m before training. Train for more steps"
        )
    return ""


def _remedy(law: str, vehicle: Vehicle, settings: Settings) -> str:
    if not isinstance(vehicle, Multirotor):
        advice = "Check the vehicle's units, its delay and the range of each input"
    elif settings.action == "rates":
        advice = (
            f"Check that rate_gain (up to {max(Model.of(vehicle).rate_gain):.3g} /s here) is what "
            "`symtrack preflight` estimates, and check motor_time_constant, delay and max_thrust"
        )
    else:
        advice = "Check the vehicle's units, motor_time_constant, delay and max_thrust"
    if law == "network" or not settings.learner:
        return f"{advice}; or train for more steps"
    # On the tracking MDP the geometric controller follows from the vehicle file, and is not tuned.
    if isinstance(vehicle, Multirotor):
        return f"{advice}; or leave out the learner, the reduction and the references, to tune it"
    return advice
