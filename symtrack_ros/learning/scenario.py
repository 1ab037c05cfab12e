"""Every number of the multirotor recipe's scenarios and cost. This module does not import JAX.

Each range is relative to the vehicle or to gravity, so one scenario serves every airframe.
"""

from typing import Annotated

from pydantic import AfterValidator, Field

from symtrack_ros.assets import user_path
from symtrack_ros.files import NonNegative, Number, Positive, Schema, read_yaml


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("give the least value first")
    return pair


Share = Annotated[Number, Field(ge=0, le=1)]
Range = Annotated[tuple[Positive, Positive], AfterValidator(_ascending)]
Multiple = Annotated[Number, Field(ge=1)]
Axes = tuple[NonNegative, NonNegative]  # horizontal, and vertical


class References(Schema):
    """Sums of two sinusoids on each axis and in yaw."""

    frequency: Range = (0.5, 4.5)  # rad/s; half of it in yaw
    acceleration: Axes = (0.75, 0.3)  # g, at most
    speed: Axes = (3.5, 1.5)  # m/s
    yaw_acceleration: NonNegative = 2.0  # rad/s²
    yaw_rate: NonNegative = 1.5  # rad/s
    spare_thrust: Share = 0.45  # of what a rotor has beyond a hover, that a reference may use
    least_thrust: Share = 0.35  # of a rotor's hover thrust


class Spreads(Schema):
    """How far the true vehicle is from its file. 0.25 means up to 1.25 times either way."""

    mass: NonNegative = 0.25
    inertia: NonNegative = 0.2
    inertia_per_axis: NonNegative = 0.08
    rotor_lag: NonNegative = 0.3
    rotor_strength: NonNegative = 0.06
    drag: NonNegative = 0.3
    drag_per_axis: NonNegative = 0.1
    rate_gain: NonNegative = 0.5
    rate_gain_per_axis: NonNegative = 0.15
    shortest_delay: Share = 0.4  # of the file's
    extra_delay: Annotated[Number, Field(ge=0, le=5)] = 0.6  # of the file's, or 5 ms if more
    # Inertia and lag are the hardest to measure: published lags of one vehicle differ threefold.
    misjudged_share: Share = 0.2
    misjudged_inertia: NonNegative = 0.5
    misjudged_lag: Range = (0.33, 1.7)  # times the file's


class Unlisted(Schema):
    """The most of each effect that a vehicle file may leave out."""

    drag: NonNegative = 0.5  # 1/s
    quadratic_drag: NonNegative = 0.02  # 1/m
    angular_drag: NonNegative = 1.5  # 1/s
    translational_lift: NonNegative = 0.03  # 1/m
    rotor_lag: NonNegative = 0.005  # s
    rate_integral: NonNegative = 3.0  # 1/s, a rate loop's I over its P
    rate_derivative: NonNegative = 0.03  # s, its D over its P; PX4's is 0.02
    rate_damping: Share = 0.6  # the most that this time may be, times the rate gain


class Weather(Schema):
    wind: NonNegative = 5.0  # m/s, steady
    gusts: Axes = (1.2, 0.5)  # m/s, of each of two sinusoids
    buffeting: Axes = (0.5, 0.1)  # rad/s², likewise
    frequency: Range = (0.4, 5.0)  # rad/s


class Starts(Schema):
    """The most that a far start is off its reference."""

    far_share: Share = 0.15  # of the episodes
    near_size: Share = 0.03  # of these figures, for the other episodes
    position: NonNegative = 2.5  # m
    velocity: NonNegative = 2.5  # m/s
    tilt: NonNegative = 1.4  # rad
    rate: NonNegative = 2.0  # rad/s


class Cost(Schema):
    """The position error, in m, that is as bad as one unit of each other error."""

    velocity: NonNegative = 0.03
    rate: NonNegative = 0.004
    yaw: NonNegative = 0.15
    chatter: NonNegative = 0.05
    outlook: NonNegative = 0.55
    look_ahead: NonNegative = 0.15  # s after a window, at which the outlook is the error
    floor: Positive = 0.004  # m: errors well under this are not worth chasing
    # m: the cost is the RMS error up to here and then its logarithm, so that a small oscillation
    # counts in full, and a recovery from metres away does not drown out the millimetres.
    knee: Positive = 0.05


class Scenario(Schema):
    references: References = References()
    spreads: Spreads = Spreads()
    unlisted: Unlisted = Unlisted()
    weather: Weather = Weather()
    noise_spread: Multiple = 3.0  # times more or less than motion capture's
    starts: Starts = Starts()
    cost: Cost = Cost()


RECIPE = Scenario()


def load_scenario(path: str) -> Scenario:
    """Return the recipe's scenario, with whatever the file at `path` changes, if one is named."""
    return read_yaml(Scenario, user_path(path)) if path else RECIPE
