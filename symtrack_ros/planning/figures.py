"""Lissajous curves, circles and figure-eights, as curves that start and end at rest."""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from symtrack_ros.geometry import Floats
from symtrack_ros.planning.curves import Curve
from symtrack_ros.planning.mission import Circle, Figure, FigureEight, LissajousPath

_PIECES_PER_CYCLE = 8  # which fit a sine to 2e-8 of its amplitude
# s / ramp against t / ramp: its slope rises from 0 to 1 with three continuous derivatives.
_EASE = [Polynomial([0, 0, 0, 0, 35, -84, 70, -20]).integ().deriv(n) for n in range(4)]


class Wave(NamedTuple):
    """A curve's column: centre + drift × laps + amplitude × sin(2π × cycles × laps + phase)."""

    centre: float
    amplitude: float = 0.0
    cycles: float = 0.0
    phase: float = 0.0
    drift: float = 0.0


def waves_of(figure: Figure, heading: float = 0.0) -> list[Wave]:
    """`heading` serves if the figure states no yaw."""
    (x, y, z), yaw = figure.center, heading if figure.yaw is None else figure.yaw
    if isinstance(figure, Circle):
        way = -1.0 if figure.clockwise else 1.0
        facing = {"fixed": None, "forward": way * math.pi / 2, "center": math.pi}[figure.facing]
        turn = (
            Wave(yaw) if facing is None else Wave(facing + (figure.yaw or 0), drift=way * math.tau)
        )
        return [
            Wave(x, figure.radius, 1, math.pi / 2),
            Wave(y, way * figure.radius, 1),
            Wave(z),
            turn,
        ]
    if isinstance(figure, FigureEight):
        width = figure.width or figure.length / 2
        return [Wave(x, figure.length / 2, 1), Wave(y, width / 2, 2), Wave(z), Wave(yaw)]
    assert isinstance(figure, LissajousPath)
    waves = list(map(Wave, figure.center, figure.amplitude, figure.cycles, figure.phase))
    waves.append(Wave(yaw, figure.yaw_amplitude, 1))
    if figure.roll_amplitude or figure.pitch_amplitude:
        roll, pitch = math.tan(figure.roll_amplitude / 2), math.tan(figure.pitch_amplitude / 2)
        waves += [Wave(0, roll, 1, math.pi / 2), Wave(0, pitch, 1), Wave(0), Wave(1)]
    return waves


def cycles_of(figure: Figure) -> float:
    return figure.laps * max(1.0, *(abs(wave.cycles) for wave in waves_of(figure)))


def curve_of(figure: Figure, period: float, heading: float) -> Curve:
    """Its own clock s eases up to real time and down again, so the shape is flown in full."""
    span = figure.laps * period
    ramp, density = min(figure.ramp, span), _PIECES_PER_CYCLE * cycles_of(figure) / span
    rising = np.linspace(0.0, ramp, _PIECES_PER_CYCLE + math.ceil(density * ramp))
    steady = np.linspace(ramp, span, math.ceil(density * (span - ramp)) + 1)
    times = np.concatenate([rising, steady[1:-1], (span + rising)[int(span - ramp < 1e-3) :]])

    def eased(times: Floats) -> Floats:
        share = np.clip(times / ramp, 0.0, 1.0)
        clock = np.array([ease(share) * ramp ** (1 - n) for n, ease in enumerate(_EASE)])
        clock[0] += np.maximum(times - ramp, 0.0)
        return clock

    s, s1, s2, s3 = (eased(times) - eased(times - span)) / period
    centre, amplitude, cycles, phase, drift = np.array(waves_of(figure, heading)).T[..., None]
    f0, f1, f2, f3 = (
        amplitude * (math.tau * cycles) ** n * np.sin(math.tau * (cycles * s + n / 4) + phase)
        for n in range(4)
    )
    f0, f1 = f0 + drift * s, f1 + drift
    derivatives = f0, f1 * s1, f2 * s1**2 + f1 * s2, f3 * s1**3 + 3 * f2 * s1 * s2 + f1 * s3
    curve = Curve.through(times, np.array(derivatives))
    curve.pieces[:, 0] += centre.T  # last, to keep precision far from the origin
    return curve
