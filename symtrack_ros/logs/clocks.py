"""Puts a bag's topics on one clock, the odometry's, by checking stamps against arrival times.

A stamp is exact but may be missing, frozen, or from another clock. An arrival time is always from
the recorder's clock, but is late by the transport. So stamps are kept wherever arrivals agree.
A message's *lag* is its arrival less its stamp; the least lags are those with the least transport.
"""

from typing import NamedTuple

import numpy as np

from symtrack_ros.geometry import Flags, Floats, Indices

LONGEST_LATENCY = 0.25  # s; a lasting difference in lag beyond this is one between clocks
_CLOSE = 0.03  # s within which two lags count as the same
_ROUNDING = 0.005  # s by which a message on the recorder's own clock may seem to come early
NOTABLE_LATENCY = 0.05  # s; a smaller difference in lag is usual between two topics
_FIRST_STAMP = 2.0  # s; a simulation whose stamps begin before this may truly have one of zero
_WINDOW, _FEWEST = 50, 10  # messages on each side of a jump: that are looked at; that must be there
_UNMISTAKABLE_JUMP = 10.0  # s
_SAME_RATE = 0.02  # the share by which jitter can make two equal clocks seem to differ


class Messages(NamedTuple):
    """One topic's, in the order in which they were recorded."""

    topic: str
    stamps: Floats  # s
    arrivals: Floats  # s


class Clock:
    """The odometry's clock. `times` has each of its messages on it, or NaN for one left out."""

    def __init__(self, odometry: Messages, notes: list[str]) -> None:
        self._topic, self._notes, self._odometry = odometry.topic, notes, odometry
        arrivals = odometry.arrivals
        # A file that was merged, or written without a clock, has no true order of arrival.
        self.has_arrivals = bool(
            arrivals[-1] > arrivals[0] and (np.diff(arrivals) > -LONGEST_LATENCY).all()
        )
        self.times = self._mended(odometry, arrivals)
        timed = np.isfinite(self.times)
        self._arrivals, self._times = np.maximum.accumulate(arrivals)[timed], self.times[timed]
        self._rate = _rate(self._times, self._arrivals)
        self._offset = self._offset_from_recorder() if self.has_arrivals else 0.0

    def _offset_from_recorder(self) -> float | None:
        """Return by how much the recorder's clock is ahead, or None if it runs at another rate."""
        lags = self._arrivals - self._times
        first, last = map(_least, _ends(lags))
        if max(abs(first), abs(last)) < LONGEST_LATENCY and not _is_early(lags):
            return 0.0
        return _least(lags) if abs(first - last) < _CLOSE else None

    def at(self, arrivals: Floats) -> Floats:
        """Return what this clock read at those times of the recorder."""
        if self._offset is not None:
            return arrivals - self._offset
        beyond = arrivals - arrivals.clip(self._arrivals[0], self._arrivals[-1])
        return np.interp(arrivals, self._arrivals, self._times) + self._rate * beyond

    def latency_at(self, arrivals: Floats) -> Floats:
        """Return how old the odometry was that arrived next after those times of the recorder."""
        following = self._following(arrivals)
        return self.at(self._arrivals[following]) - self._times[following]

    def correction_at(self, arrivals: Floats) -> Floats:
        """Return what was added to the odometry's stamps at those times of the recorder."""
        corrections = (self.times - self._odometry.stamps)[np.isfinite(self.times)]
        return corrections[self._following(arrivals)]

    def _following(self, arrivals: Floats) -> Indices:
        return np.searchsorted(self._arrivals, arrivals).clip(max=len(self._arrivals) - 1)

    def align(self, messages: Messages) -> Floats:
        """Return the times of messages that are stamped when they are sent; NaN if left out."""
        now = self.at(messages.arrivals)
        if not self._were_live(messages):
            return np.where(is_stamped(messages.stamps), messages.stamps, now)
        times = self._mended(messages, now)
        if (checked := np.isfinite(times) & self._during(messages.arrivals)).sum() < 2:
            return times
        lags = (now - times)[checked]
        first, last = map(_least, _ends(lags))
        if self._offset is None:
            # The odometry's own delays then blur `now` either way, so any agreement counts.
            differences = list(map(_nearest_to_zero, _ends(lags)))
        else:
            # A recorder that falls behind delays both topics alike.
            usual = [_least(end) for end in _ends(self.latency_at(messages.arrivals[checked]))]
            differences = [first - usual[0], last - usual[1]]
        difference = max(differences, key=abs)
        scale = max(self._rate, 1.0)  # a fast simulation stretches every latency
        own_lags = (messages.arrivals - times)[checked]
        if abs(difference) < LONGEST_LATENCY * scale and not self._one_is_early(own_lags):
            if abs(difference) > NOTABLE_LATENCY * scale and not np.array_equal(times, now):
                self._notes.append(
                    f"By their stamps, {messages.topic} and {self._topic} take times to arrive "
                    f"that differ by {abs(difference):.2f} s. That was taken for latency; if "
                    "their clocks differ instead, the errors and the delay are off"
                )
            return times
        if abs(first - last) < _CLOSE * scale:
            shift = _least(lags)
            self._notes.append(
                f"The stamps of {self._topic} are {abs(shift):.2f} s "
                f"{'ahead of' if shift > 0 else 'behind'} those of {messages.topic}, as their "
                "arrival times show; that was corrected"
            )
            return times + shift
        self._notes.append(
            f"The stamps of {messages.topic} and {self._topic} drift apart, as their arrival "
            f"times show, so {messages.topic} was timed by its arrival"
        )
        return now

    def _during(self, arrivals: Floats) -> Flags:
        return (arrivals >= self._arrivals[0]) & (arrivals <= self._arrivals[-1])

    def _were_live(self, messages: Messages) -> bool:
        """Return whether they came beside the odometry, and not all at once or in another pass."""
        stamps, arrivals = (each[self._during(messages.arrivals)] for each in messages[1:])
        if not self.has_arrivals or len(stamps) < 2:
            return False
        stamped_span = np.median(np.diff(stamps)) * (len(stamps) - 1)
        return bool(np.ptp(arrivals) * max(self._rate, 1.0) >= 0.02 * stamped_span)

    def _one_is_early(self, lags: Floats) -> bool:
        """Return whether one topic comes before it is stamped, and the other is just on time."""
        own = self._arrivals - self._times
        return any(
            _is_early(one) and is_on_time(other) for one, other in ((own, lags), (lags, own))
        )

    def _mended(self, messages: Messages, now: Floats) -> Floats:
        """Return stamps that run on steadily beside `now`, with any offset that they have."""
        topic, stamps, _ = messages
        stamped = is_stamped(stamps) & ~_is_frozen(stamps, now)
        if len(stamps) > 1 and np.count_nonzero(np.diff(stamps[stamped])) == 0 and np.ptp(now) > 0:
            self._notes.append(
                f"{topic} has no stamps that advance, so it was timed by its arrival"
            )
            return now
        if not (self.has_arrivals and stamped.any()):
            return np.where(stamped, stamps, now)
        rate = _rate(stamps[stamped], now[stamped])
        lags = rate * (now - now[0]) + now[0] - stamps
        good = stamped.copy()
        good[stamped] = ~_is_stray(stamps[stamped], lags[stamped])
        corrections = np.full(len(stamps), np.nan)
        corrections[good] = _step_corrections(stamps[good], lags[good])
        if not stamped.all():
            usual = np.interp(
                now[~stamped], _medians(now[good]), _medians((lags - corrections)[good])
            )
            corrections[~stamped] = lags[~stamped] - usual
            self._notes.append(
                f"{np.count_nonzero(~stamped)} stamps of {topic} are zero or frozen, "
                "so those messages were timed by their arrival"
            )
        if len(steps := np.diff(corrections[good])) and steps.any():
            self._notes.append(
                f"The clock of {topic} jumps by {-max(steps, key=abs):+.2f} s, as arrival times "
                "show; that was corrected"
            )
        return stamps + corrections


def is_stamped(stamps: Floats) -> Flags:
    """Return which stamps were set. A zero was not, except as a simulation begins."""
    stamped = stamps != 0
    if stamped.any() and stamps[first := stamped.argmax()] <= _FIRST_STAMP:
        stamped[:first] = True
    return stamped


def _is_frozen(stamps: Floats, now: Floats) -> Flags:
    """Return which messages repeat a stamp that stays for longer than any latency."""
    repeats = np.diff(stamps, prepend=np.nan) == 0
    if not repeats.any():
        return repeats
    firsts = np.flatnonzero(~repeats)
    lasts = np.append(firsts[1:], len(stamps)) - 1
    return repeats & np.repeat(now[lasts] - now[firsts] > LONGEST_LATENCY, lasts - firsts + 1)


def _is_stray(stamps: Floats, lags: Floats) -> Flags:
    """Return which stamps are far out of order, and lag unlike those around them."""
    behind = stamps < np.maximum.accumulate(stamps) - LONGEST_LATENCY
    if not behind.any():
        return behind
    from scipy.ndimage import median_filter  # slow to import, and seldom needed

    ahead = stamps > np.minimum.accumulate(stamps[::-1])[::-1] + LONGEST_LATENCY
    usual = median_filter(lags, min(2 * _WINDOW + 1, len(lags)), mode="mirror")
    strays = (behind | ahead) & (np.abs(lags - usual) > LONGEST_LATENCY)
    return strays if not strays.all() else ~strays


def _step_corrections(stamps: Floats, lags: Floats) -> Floats:
    """Return what to add to each stamp to undo the steps of its clock.

    At a step the stamps jump, and the lag changes by as much and for good. At a pause of a
    simulation only the lag changes, and where messages were lost only the stamps jump.
    """
    steps = np.zeros(len(stamps))
    if len(stamps) < 4:
        return steps
    period = np.median(np.diff(stamps))
    jumps = np.diff(stamps) - period
    suspects = (np.abs(jumps) > _CLOSE) & (np.abs(jumps + np.diff(lags)) < np.abs(jumps) / 2)
    for index in 1 + np.flatnonzero(suspects):
        before, after = lags[max(index - _WINDOW, 0) : index], lags[index : index + _WINDOW]
        if _is_step(jumps[index - 1], period, before, after):
            steps[index] = after.min() - before.min()
    if not steps.any():
        return steps
    # The part that fits the recorder's clock best is taken to be right.
    corrections, starts = np.cumsum(steps), np.append(0, np.flatnonzero(steps))
    least = np.minimum.reduceat(lags, starts)
    is_short = np.diff(starts, append=len(lags)) < _FEWEST
    best = np.lexsort([np.abs(least), least < -_ROUNDING, is_short])[0]
    return corrections - corrections[starts[best]]


def _is_step(jump: float, period: float, before: Floats, after: Floats) -> bool:
    change = before.min() - after.min()
    if abs(change) < _CLOSE or abs(change - jump) > _CLOSE + min(period, 0.2 * abs(jump)):
        return False
    if abs(jump) > _UNMISTAKABLE_JUMP:
        return min(len(before), len(after)) > 1
    if 0 < jump < LONGEST_LATENCY and after.min() > -_ROUNDING:
        return False  # a queue that was flushed looks the same
    is_steady = max(np.median(each) - each.min() for each in (before, after)) < abs(jump) / 2
    return bool(is_steady and min(len(before), len(after)) >= _FEWEST)


def _rate(stamps: Floats, arrivals: Floats) -> float:
    """Return the stamps' seconds in one of the recorder's, whatever a few steps do."""
    stride = max(len(stamps) // 10, 1)
    spans = arrivals[stride:] - arrivals[:-stride]
    first, last = map(_least, _ends(arrivals - stamps))
    if abs(first - last) < _CLOSE or not (spans > 0).any():
        return 1.0
    rates = (stamps[stride:] - stamps[:-stride])[spans > 0] / spans[spans > 0]
    rate = float(np.median(rates))
    return rate if rate > 0 and abs(rate - 1) > _SAME_RATE else 1.0


def _medians(values: Floats) -> Floats:
    """Return the median of every few values, in which one message's jitter does not show."""
    count = min(_FEWEST, len(values))
    return np.median(values[len(values) % count :].reshape(-1, count), axis=1)


def _least(lags: Floats) -> float:
    return float(np.quantile(lags, 0.05, method="lower"))


def _nearest_to_zero(lags: Floats) -> float:
    return float(np.clip(0.0, lags.min(), lags.max()))


def _ends(lags: Floats) -> tuple[Floats, Floats]:
    """Return the first quarter and the last."""
    count = max(len(lags) // 4, 1)
    return lags[:count], lags[-count:]


def is_on_time(lags: Floats) -> bool:
    """Return whether these are the lags of messages stamped by the recorder's clock as sent."""
    return -_ROUNDING < _least(lags) < NOTABLE_LATENCY


def _is_early(lags: Floats) -> bool:
    """Return whether most messages came before their stamps, which no latency explains."""
    return bool(np.mean(lags < -NOTABLE_LATENCY) > 0.75)
