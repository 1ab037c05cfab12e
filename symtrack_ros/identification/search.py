"""Decides which unknowns a log determines, by fitting it again and again."""

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Flags
from symtrack_ros.identification.shooting import Shooting
from symtrack_ros.identification.unknowns import Dynamics
from symtrack_ros.identification.windows import Windows

# The most standard deviation of a fitted value, in spreads: near its prior, and three of them away.
_DETERMINED = 0.25, 0.5
_WORST_GUST = 2.0  # m/s², RMS


class Search:
    """Fits, and gives up what the log does not show. `kept` says why, for each such unknown."""

    def __init__(self, dynamics: Dynamics, windows: Windows, kept: dict[str, str]) -> None:
        self.shooting, self._windows, self.kept = Shooting(dynamics), windows, kept
        self.unknowns = self.shooting.unknowns
        self._trims = np.array([each.trim for each in self.unknowns])
        gain = np.array([each.name == "thrust_gain" for each in self.unknowns])
        self.fit = self.trimmed = self.shooting.fit(windows, (self._trims | gain) & self._free())
        self.deviations = np.zeros(len(self.unknowns))
        if "inertia_z" not in kept:
            kept.setdefault("torque_per_thrust", "only its ratio to inertia_z shows")
        self._refit()
        x, y, z = (self.values().get(f"inertia_{axis}", 0.0) for axis in "xyz")
        if z > 1.3 * (x + y) and kept.get("torque_per_thrust", "").startswith("only"):
            del kept["torque_per_thrust"]  # no body has such moments
            kept["inertia_z"] = "only its ratio to torque_per_thrust shows"
            self._refit()
        self._require_plausible()
        lag = self.values().get("motor_time_constant", np.inf)
        if max(lag, getattr(dynamics.vehicle, "motor_time_constant", 0.0)) < dynamics.period:
            kept.setdefault("motor_time_constant", "so short a lag looks like a delay")
            self._refit()
        if "damping" in self.values() and "motor_time_constant" in self._hidden():
            kept["damping"] = "a longer lag looks the same"
            self._refit()
        self._give_up(dynamics.minor)  # first, or it would make its major term look unknown
        before = self.deviations
        self._give_up()
        self.deviations = np.maximum(self.deviations, before)  # keeping a value does not prove it
        self._require_plausible()

    def values(self) -> dict[str, float]:
        pairs = zip(self.unknowns, self.fit.spreads, strict=True)
        return {each.name: float(np.clip(each.value(x), each.low, each.high)) for each, x in pairs}

    def _free(self) -> Flags:
        return np.array([each.name not in self.kept for each in self.unknowns])

    def _refit(self) -> None:
        free = self._free()
        self.fit = self.shooting.fit(
            self._windows, free, self.fit._replace(spreads=self.fit.spreads * free)
        )
        self.deviations = np.where(free, self.fit.deviations, self.deviations)

    def _hidden(self) -> list[str]:
        """The file's unknowns that the log does not show."""
        shown = self.fit.deviations <= np.clip(np.abs(self.fit.spreads) / 3, *_DETERMINED)
        return [u.name for u, x in zip(self.unknowns, shown | self._trims, strict=True) if not x]

    def _give_up(self, prefixes: str | tuple[str, ...] = "") -> None:
        """Keep those that are hidden, of all or of those with these names."""
        if hidden := [name for name in self._hidden() if name.startswith(prefixes)]:
            self.kept |= dict.fromkeys(hidden, "the log does not determine it")
            self._refit()

    def _require_plausible(self) -> None:
        if (gust := self.fit.gusts[:3].max()) > _WORST_GUST:
            raise SymtrackError(
                f"no fit explains the log: {gust:.1f} m/s² of its acceleration have no cause. "
                "Check its units and frames, and that its quaternion is x, y, z, w"
            )
        for each, value in zip(self.unknowns, self.values().values(), strict=True):
            timing = each.unit == "s" and not each.trim
            at_bound = value > 0.99 * each.high or (each.ratio and value < 1.01 * each.low)
            if (each.ratio or timing) and at_bound and value != each.prior:
                raise SymtrackError(
                    f"the log does not move as this vehicle would: {each.name} ran to its bound of "
                    f"{value:.3g}. Check the rotors' order and spin, and the log's frames and units"
                )
