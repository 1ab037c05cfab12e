"""Cuts the airborne part of a log into short windows, each of which is simulated on its own."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Floats, Quaternion
from symtrack_ros.identification.unknowns import LONGEST_DELAY
from symtrack_ros.logs.flight import FlightLog, known
from symtrack_ros.logs.phases import AIRBORNE
from symtrack_ros.vehicles.state import ATTITUDE, POSE, POSITION, RATE, VELOCITY

STEPS, WARMING = 50, 40  # of a window; before it, for the actuators to settle
MARGIN = round(LONGEST_DELAY / 0.01) + 1  # steps of commands at each end, for the delay
BLOCK = 4  # windows in a row, which are held out or resampled together
FEWEST, MOST = 3 * BLOCK, 64 * BLOCK


class TooShort(SymtrackError):
    """The log has too little free flight."""


class Windows(NamedTuple):
    """The last axis of each array is the window."""

    commands: Floats  # (MARGIN + WARMING + STEPS + MARGIN, channels), the mean of each step
    rates: Floats  # (WARMING, 3), as measured
    start: Floats  # (13,): the first guess, with the position at zero
    places: Floats  # (STEPS,): when each sample was taken, in steps
    samples: Floats  # (STEPS, 13), with positions from the start
    present: Floats  # (STEPS, 12): 1 where a sample has that component of the state's tangent

    @property
    def size(self) -> int:
        return self.start.shape[-1]

    def take(self, indices: np.ndarray) -> Windows:
        return Windows(*(each[..., indices] for each in self))

    def coasting_error(self, period: float, lead: int) -> float:
        """m, RMS after `lead` steps, of going on at the first velocity."""
        coasted = self.start[VELOCITY] * (period * self.places[:, None])
        squares = np.square(self.samples[:, POSITION] - coasted) * self.present[:, POSITION]
        return float(np.sqrt(squares[lead:].sum() / max(self.present[lead:, 0].sum(), 1)))


def cut(log: FlightLog, commands: Floats, period: float, turns: bool) -> Windows:
    """`commands` are the log's, in the vehicle's order and units."""
    usable = known(log.state.values[POSE] if turns else log.state.values[POSITION])
    if len(usable) < 2:
        raise TooShort(f"{log.name} has no flight in that window")
    if usable.sum() < 2:
        raise SymtrackError(f"{log.name} has no attitude, which identification needs")
    state = log.state.where(usable)
    sent = log.commands._replace(values=commands).where(known(commands))
    offsets = period * np.arange(-WARMING - MARGIN, STEPS + MARGIN + 1)
    wishes = np.arange(state.times[0], state.times[-1], STEPS * period)
    starts = state.times[np.unique(np.searchsorted(state.times, wishes))]
    grid = starts + offsets[:, None]

    # A command holds until the next, so a long silence may hide any.
    last = np.searchsorted(sent.times, grid, "right") - 1
    silence = np.append(np.diff(sent.times), np.inf)[last]
    heard = (silence <= max(2.5 * sent.period(), 0.025)) & (last >= 0) & log.during(grid, *AIRBORNE)
    whole = np.logical_and.reduce(heard & state.covers(grid))
    if whole.sum() < FEWEST:
        raise TooShort(
            f"{log.name} has {whole.sum() * STEPS * period:.1f} s of unbroken commands and "
            f"odometry in free flight, and identification needs {FEWEST * STEPS * period:.0f} s"
        )
    impulse = np.cumsum(sent.values[:, :-1] * np.diff(sent.times), axis=1)
    impulses = sent._replace(values=np.pad(impulse, ((0, 0), (1, 0)))).at(grid[:, whole])
    means = np.diff(impulses, axis=1).swapaxes(0, 1) / period
    chosen = _liveliest(means)
    grid, means = grid[:, whole][:, chosen], means[..., chosen]

    ticks = grid[MARGIN + WARMING :][:STEPS]
    indices = np.searchsorted(state.times, ticks - 1e-6).clip(max=len(state.times) - 1)
    places = (state.times[indices] - ticks[0]) / period
    fresh = (np.diff(indices, axis=0, prepend=-1) > 0) & (places < STEPS)
    samples = state.values[:, indices]
    samples[POSITION] -= samples[POSITION, :1]
    present = np.isfinite(samples[[0, 1, 2, 3, 3, 3, *range(7, 13)]]) & fresh
    present[3:6] &= turns
    present[9:] &= turns

    def estimate(times: Floats) -> Floats:
        """The state, with a twist from the poses where the log has none."""
        before, after = state.at(times - 0.02), state.at(times + 0.02)
        turn = Quaternion(*before[ATTITUDE]).inverse() * Quaternion(*after[ATTITUDE])
        values = state.at(times)
        derived = np.concatenate([after[POSITION] - before[POSITION], np.array(turn.log())]) / 0.04
        values[VELOCITY.start :] = np.where(np.isfinite(values[7:]), values[7:], derived)
        if not turns:
            values[ATTITUDE], values[RATE], values[6] = 0.0, 0.0, 1.0
        return values

    start = estimate(ticks[0])
    start[POSITION] = 0.0
    samples = np.where(np.isfinite(samples), samples, start[:, None])
    return Windows(
        means,
        estimate(grid[MARGIN:][:WARMING])[RATE].swapaxes(0, 1),
        start,
        places.clip(0, STEPS - 1e-3),
        samples.swapaxes(0, 1),
        present.swapaxes(0, 1).astype(float),
    )


def _liveliest(commands: Floats) -> np.ndarray:
    """Of a long log, the blocks in which the commands vary most, in their order."""
    count = commands.shape[-1]
    variation = commands.std(axis=0) / (commands.std(axis=(0, 2))[:, None] + 1e-12)
    blocks = np.arange(count) // BLOCK
    best = np.argsort(-np.bincount(blocks, variation.sum(axis=0)))[: MOST // BLOCK]
    return np.flatnonzero(np.isin(blocks, best))
