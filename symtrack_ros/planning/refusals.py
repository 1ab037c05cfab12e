"""Says where a stated timing breaks a limit, and what timing would not."""

import math
from collections.abc import Callable

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.planning.corridors import Strays
from symtrack_ros.planning.limits import FULL, Envelope
from symtrack_ros.planning.route import Route
from symtrack_ros.planning.timing import Timed, timed


def least_that_fits(fits: Callable[[float], bool], too_little: float, most: float) -> float | None:
    """To three figures, so that the number which is shown is the one that was tried."""

    def rounded(value: float) -> float:
        return float(f"{value:.3g}")

    too_little = max(too_little, 1e-6)
    enough = rounded(1.5 * too_little)
    while not fits(enough):
        too_little, enough = enough, rounded(2.0 * enough)
        if too_little > most:
            return None
    while too_little * 1.004 < (middle := rounded(math.sqrt(too_little * enough))) < enough:
        too_little, enough = (too_little, middle) if fits(middle) else (middle, enough)
    return enough


def worst(envelope: Envelope, trial: Timed) -> tuple[int, str]:
    """The piece, and what it needs."""
    limit, piece = np.unravel_index(trial.shares.argmax(), trial.shares.shape)
    share = trial.shares[limit, piece]
    needs = f"{math.ceil(100 * share)}% of" if share < 100 else "far more than"
    return int(piece), f"needs {needs} {envelope.names[limit]}"


def too_fast(envelope: Envelope, problem: str, remedy: str) -> SymtrackError:
    return SymtrackError(f"too fast for {envelope.vehicle.name}: {problem}. {remedy}")


def refuse_route(route: Route, envelope: Envelope, trial: Timed, per_lap: int) -> SymtrackError:
    """`per_lap` is the number of waypoints after which they repeat."""
    stated = trial._replace(shares=trial.shares * ~route.spans.open())
    piece, needs = worst(envelope, trial if stated.fits else stated)
    durations = trial.curve.durations
    end, leg = route.numbers[piece], route.numbers == route.numbers[piece]
    leg &= ~route.holding
    taken = durations[leg].sum()
    ends = f"waypoint {(end - 2) % per_lap + 1} to {(end - 1) % per_lap + 1}"
    segment = f"segment {end - 1}, from {ends},"
    if route.spans.open()[piece]:
        return SymtrackError(
            f"no timing was found for {envelope.vehicle.name}: {segment} {needs}. "
            "Lower the derivatives that are stated near it, or leave more room"
        )

    def fits(factors: float | np.ndarray) -> bool:
        try:
            return timed(route, envelope, durations * factors).fits
        except Strays:
            return False

    problem = f"{segment} takes {taken:.3g} s and {needs}"
    # One segment's time can mend only its own neighbourhood.
    near = np.abs(np.flatnonzero(trial.shares.max(axis=0) > FULL) - piece).max() <= 3
    if near and (
        alone := least_that_fits(lambda t: fits(np.where(leg, t / taken, 1.0)), taken, 1e3 * taken)
    ):
        return too_fast(envelope, problem, f"It would fit if it took {alone:g} s")
    if factor := least_that_fits(fits, 1.0, 1e5):
        remedy = f"It would fit in {factor * taken:.3g} s, with every time multiplied by {factor:g}"
        return too_fast(envelope, problem, remedy)
    return too_fast(envelope, problem, "No slower timing fits the derivatives that are stated")
