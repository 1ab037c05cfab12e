"""The fastest durations for a route that keep the vehicle within its limits.

Descent runs on a cheap model of the limits: each derivative's size against what the vehicle can
take of it alone. An augmented Lagrangian holds each piece to that model, and its multipliers are
corrected from the true loads, so that it is those which end up at their limits.
"""

import contextlib
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from symtrack_ros.geometry import Floats
from symtrack_ros.planning.allocation import descend, smoothest_durations
from symtrack_ros.planning.corridors import Strays
from symtrack_ros.planning.curves import Curve
from symtrack_ros.planning.limits import FULL, Envelope
from symtrack_ros.planning.pace import first_guess, ramp_time
from symtrack_ros.planning.pieces import sampler
from symtrack_ros.planning.route import Route
from symtrack_ros.planning.spline import Spline

AIM, ROOMY = 0.98, 0.985  # of each limit, which leaves a plan in flight some room to be changed
_SAMPLES = 11  # per piece, in the model
_SHARPNESS = 40.0  # of the soft maximum over a piece's samples and derivatives
_STIFFNESS = 24.0  # of the penalty on a piece's log stretch


class Effort(NamedTuple):
    descents: tuple[int, ...]  # the evaluations in each, between corrections from the true loads
    settlings: int  # attempts to slow what is then still too fast
    caution: float  # the log stretch that the first descent aims under the limits
    enough: float  # the share of a limit at which a timing is fast enough


THOROUGH = Effort((25, 12, 12, 10, 10, 10), 16, 0.0, 0.965)
QUICK = Effort((6,), 3, 0.06, 0.7)


class Timed(NamedTuple):
    curve: Curve
    shares: Floats  # (limits, pieces)

    @property
    def fits(self) -> bool:
        return bool(self.shares.max() <= FULL)


def timed(route: Route, envelope: Envelope, durations: Floats) -> Timed:
    curve = route.curve(durations)
    return Timed(curve, envelope.survey(curve))


class _Term:
    """One spline's part in the model. Arrays are (orders, columns, samples, pieces)."""

    def __init__(self, spline: Spline, weights: Floats) -> None:
        self.spline, orders = spline, np.flatnonzero(weights.any(axis=1)) + 1
        self.basis = sampler(2 * spline.order, 5, _SAMPLES)[orders, None]
        self.basis = self.basis * weights[orders - 1, :, None, None]
        self.bend: Floats | float = 0.0  # what corridors and bounds last added to the pieces
        self.orders = orders[:, None, None].astype(float)


class _Model:
    """The total time, plus a penalty on each piece's log stretch: how much slower it should be."""

    def __init__(self, route: Route, weights: Floats) -> None:
        self._route, self._terms = route, [_Term(route.path, weights[:, :3])]
        if route.turns:
            columns = route.angles.values.shape[2]
            self._terms.append(_Term(route.angles, weights[:, 3 : 3 + columns]))
        self._orders = np.concatenate([term.orders for term in self._terms])
        self.prices = self.shifts = np.zeros(0)

    def follow(self, curve: Curve) -> None:
        path = self._terms[0]
        path.bend = curve.pieces[..., :3] - path.spline.solve(curve.durations)[0]

    def stretches(self, durations: Floats) -> tuple[Floats, Floats]:
        """The log stretch of each piece: its soft maximum, and its true one."""
        self._route.set_cruise(durations)
        self._solved = [term.spline.solve(durations) for term in self._terms]
        self._sizes = [
            term.basis @ np.ascontiguousarray((pieces + term.bend).T)
            for term, (pieces, _) in zip(self._terms, self._solved, strict=True)
        ]
        squares = np.concatenate([np.einsum("kcsn,kcsn->ksn", d, d) for d in self._sizes]) + 1e-100
        logs = np.log(squares) * (0.5 / self._orders)
        top = logs.max(axis=(0, 1))
        parts = np.exp(_SHARPNESS * np.maximum(logs - top, -1.0))
        total = parts.sum(axis=(0, 1))
        self._slopes = parts / (squares * self._orders * total)
        top -= np.log(durations)
        return top + np.log(total) / _SHARPNESS, top

    def __call__(self, durations: Floats) -> tuple[float, Floats]:
        excess = np.maximum(self.stretches(durations)[0] + self.shifts, 0.0)
        forces, unit = _STIFFNESS * self.prices * excess, self.prices.mean()
        slopes, pulls, start = durations - forces, self._slopes * forces, 0
        for term, sizes, (_, pull_back) in zip(self._terms, self._sizes, self._solved, strict=True):
            pull, start = pulls[start : start + len(sizes), None], start + len(sizes)
            gradient = (term.basis.swapaxes(2, 3) @ (sizes * pull)).sum(axis=0)
            by_duration, by_condition = pull_back(gradient.T)
            slopes += by_duration
            if term.spline is self._route.path:
                slopes += self._route.cruise_slopes(by_condition)
        return (durations.sum() + 0.5 * forces @ excess) / unit, slopes / unit


def fastest(route: Route, envelope: Envelope, effort: Effort = THOROUGH) -> Timed:
    """The best timing found. It may not fit, if times or derivatives are stated."""
    spans, (weights, growth) = route.spans, envelope.sensitivity
    durations = spans.fitted(first_guess(route, weights))
    if spans.shared().any():
        durations = smoothest_durations(route.path, durations, spans)
    if not spans.open().any():
        stated = timed(route, envelope, durations)
        if stated.fits or not spans.shared().any():
            return stated

    model, blur = _Model(route, weights), 0.12 * ramp_time(weights)
    soft, hard = model.stretches(durations)
    model.prices, model.shifts = durations, effort.caution + 1.0 / _STIFFNESS + hard - soft
    width = int(max(3.0, 3.0 * blur / np.median(durations)))

    def stretch_of(trial: Timed) -> Floats:
        return (np.log(trial.shares / AIM + 1e-9) / growth[:, None]).max(axis=0)

    def settled(trial: Timed, width: int, gain: float = 1.0) -> Floats:
        """Durations that should fit. A smooth change of pace keeps the curve's shape."""
        stretch = maximum_filter1d(stretch_of(trial), 4 * width + 1)
        for _ in range(2):
            stretch = uniform_filter1d(stretch, 2 * width + 1)
        stretch = np.where(stretch > 0, gain * stretch, stretch)
        # A stated derivative does not slow with the rest, so the pieces beside it need more.
        own = stretch_of(trial)
        stretch = (stretch + route.driven * (own > 0) * (own + 0.03)).clip(-3.0, 3.0)
        return trial.curve.durations * np.exp(stretch * spans.open())

    trials = []
    for evaluations in effort.descents:
        durations = descend(model, durations, spans, blur, evaluations)
        trials.append(timed(route, envelope, durations))
        if len(trials) < len(effort.descents):
            stretch, soft = stretch_of(trials[-1]), model.stretches(durations)[0]
            multipliers = np.maximum(soft + model.shifts, 0.0) * model.prices / durations
            model.follow(trials[-1].curve)
            soft = model.stretches(durations)[0]
            model.prices, model.shifts = durations, multipliers + stretch.clip(-3.0, 3.0) - soft

    def promise(trial: Timed) -> float:
        # Slowing mends an overload only where the time is open, and no derivative is stated.
        overload = trial.shares[:, ~(spans.open() & route.scales)].max(initial=FULL)
        return float(settled(trial, width).sum() * overload**4)

    trial = min(trials, key=promise) if len(trials) > 1 else trials[0]
    most = ROOMY if route.scales and spans.open().all() else FULL
    for attempt in range(effort.settlings * spans.open().any()):
        if (0.0 if attempt > 2 else effort.enough) < trial.shares.max() <= most:
            break
        trials.append(trial)
        with contextlib.suppress(Strays):
            trial = timed(route, envelope, settled(trial, width << attempt // 2, 1.3**attempt))
    trials.append(trial)
    return min(trials, key=lambda t: (t.shares.max(initial=most), t.curve.durations.sum()))
