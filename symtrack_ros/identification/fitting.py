"""From a log and a vehicle file to the fitted vehicle, with what the log did and did not show."""

import dataclasses
import itertools
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import validate
from symtrack_ros.geometry import Floats
from symtrack_ros.identification.search import Search
from symtrack_ros.identification.shooting import Fit, Shooting
from symtrack_ros.identification.unknowns import Dynamics, RigidBody, Rotorcraft, Unknown
from symtrack_ros.identification.windows import BLOCK, MARGIN, STEPS, WARMING, Windows, cut
from symtrack_ros.logs.flight import FlightLog
from symtrack_ros.threads import on_one_thread
from symtrack_ros.vehicles import Multirotor, Vehicle
from symtrack_ros.vehicles.actions import ACTIONS

QUANTITIES = "position_m", "attitude_rad", "velocity_m_s", "rate_rad_s"
_LEAD = STEPS // 5  # steps of a held-out window that give its first state
_SMALL_ERROR = 0.03  # m, of a prediction; in a hover, coasting does better than any model
_SLOWEST_COMMANDS = 0.026  # s, unless the vehicle's own are slower


class FittedValue(NamedTuple):
    name: str
    unit: str
    prior: float
    value: float
    deviation: float  # standard
    kept: str  # why it has its prior value, or ""


class Identification(NamedTuple):
    vehicle: Vehicle
    estimates: list[FittedValue]
    trims: list[FittedValue]
    held_out: dict[str, dict[str, float]]  # RMS errors of prediction, by model and `QUANTITIES`
    seconds: tuple[float, float, float]  # of flight fitted and held out, and of a prediction
    notes: list[str]


def _commands(log: FlightLog, vehicle: Vehicle, weighed: bool) -> tuple[Dynamics, Floats]:
    """And the log's commands in the vehicle's order and units."""
    commands, own = log.commands.values, vehicle.channels()
    if not len(log.commands.times):
        raise SymtrackError(f"{log.name} has no commands, which identification needs")
    if isinstance(vehicle, Multirotor) and log.channels == ACTIONS["rates"].channels(vehicle):
        return Rotorcraft(vehicle, "rates", False, weighed), commands
    numbered = all(name[-1:].isdigit() for name in log.channels)
    if log.channels != own and not (numbered and len(log.channels) == len(own)):
        raise SymtrackError(
            f"{log.name} commands {', '.join(log.channels):.300}, and {vehicle.name} "
            f"takes {', '.join(own)}"
        )
    if not isinstance(vehicle, Multirotor):
        return RigidBody(vehicle), commands
    if log.rotor_positions is not None:
        places = np.array([rotor.position[:2] for rotor in vehicle.rotors])
        commands = commands[linear_sum_assignment(places @ log.rotor_positions.T, True)[1]]
    commands = commands * vehicle.max_thrust if log.signals else commands
    return Rotorcraft(vehicle, "rotors", log.signals, weighed or log.signals), commands


def _require_hover(log: FlightLog, vehicle: Vehicle, windows: Windows) -> None:
    thrusts = windows.commands[:, :1] if log.channels[0] == "thrust" else windows.commands
    share = np.median(thrusts.sum(axis=1)) / vehicle.weight if vehicle.gravity else 1.0
    if not 0.25 < share < 4:
        raise SymtrackError(
            f"{log.name} commands {share:.3g} times the weight of {vehicle.name}: it is another "
            "vehicle, or its commands are not in N; a mapping's full_signal declares motor signals"
        )
    most = vehicle.action_range()[1]
    most = most.sum() if log.channels[0] == "thrust" else most[:, None]
    if vehicle.gravity and (thrusts > 1.02 * most).mean() > 0.02:
        raise SymtrackError(f"{log.name} commands more than the max_thrust of {vehicle.name}")


def _require_rotor_order(log: FlightLog, vehicle: Multirotor, windows: Windows) -> None:
    """Rotors that were mixed up turn the body about another axis than asked, or the other way."""
    decay = np.exp(-Rotorcraft.period / (vehicle.motor_time_constant + vehicle.delay + 1e-3))
    torques = np.einsum("ac,tcw->taw", vehicle.allocation()[1:], windows.commands)
    # `scipy.signal` would take longer to import than the whole check does to run.
    lagged = list(itertools.accumulate(torques - torques[0], lambda y, x: x + decay * (y - x)))
    series = np.concatenate([np.cumsum(lagged, axis=0)[MARGIN:][:WARMING], windows.rates], axis=1)
    changes = series[5:] - series[:-5]
    changes = (changes - changes.mean(axis=0)).swapaxes(0, 1).reshape(6, -1)
    units = changes / (np.linalg.norm(changes, axis=1, keepdims=True) + 1e-9)
    for axis, likeness in enumerate(units[:3] @ units[3:].T):
        if likeness[axis] < 0.1 and np.abs(likeness).max() > 0.7:
            turned = int(np.abs(likeness).argmax())
            raise SymtrackError(
                f"in {log.name}, a torque about {'xyz'[axis]} turns the body about "
                f"{'-' * bool(likeness[turned] < 0)}{'xyz'[turned]}: check the rotors' order and "
                "spin in the vehicle file, and the log's frames"
            )


@on_one_thread()
def identify(log: FlightLog, vehicle: Vehicle, keep: Collection[str] = ()) -> Identification:
    """`keep` names keys of the file, or unknowns, that must not change."""
    dynamics, commands = _commands(log, vehicle, "mass" in keep)
    unknowns = dynamics.unknowns()
    kept = _asked_to_keep(unknowns, keep, isinstance(dynamics, Rotorcraft))
    if (period := log.commands.period()) > max(_SLOWEST_COMMANDS, 1.1 * vehicle.period):
        slow = [u.name for u in unknowns if u.name.startswith(dynamics.needs_fast_commands)]
        kept = dict.fromkeys(slow, f"commands are logged at only {1 / period:.0f} Hz") | kept
    if log.signals:
        kept["delay"] = "motor outputs come after most of it"
    notes = []
    if not log.signals and "delay" not in kept and period > 1.1 * vehicle.period:
        # A command that was logged stands for those that were not, so it acts from earlier on.
        early = (period - vehicle.period) / 2
        log = dataclasses.replace(
            log, commands=log.commands._replace(times=log.commands.times - early)
        )
        notes.append(
            f"Commands are logged at {1 / period:.0f} Hz, under control_rate. If none was left "
            f"out, the delay is {1e3 * early:.0f} ms shorter"
        )
    windows = cut(log, commands, dynamics.period, vehicle.turns)
    _require_hover(log, vehicle, windows)
    if isinstance(vehicle, Multirotor) and "torque_per_thrust" in {u.name for u in unknowns}:
        _require_rotor_order(log, vehicle, windows)
    blocks = np.arange(windows.size) // BLOCK
    fitted, held_out = (windows.take(np.flatnonzero((blocks % 4 == 1) == x)) for x in (False, True))

    search = Search(dynamics, fitted, kept)
    values = search.values()
    given = search.trimmed._replace(spreads=0 * search.fit.spreads)
    models = {"given": given, "trimmed": search.trimmed, "fitted": search.fit}
    errors = {name: _prediction(search.shooting, held_out, fit) for name, fit in models.items()}
    _require_skill(log, errors, held_out.coasting_error(dynamics.period, _LEAD))

    if "damping" in kept:
        notes.append(
            "The log does not show the rate loop's derivative term: a usual one is assumed"
        )
    if "supervisor" in log.setup and "rate_gain_z" in values:  # or it would fail the preflight
        values["rate_gain_z"] = next(u.prior for u in unknowns if u.name == "rate_gain_z")
        kept["rate_gain_z"] = "an autopilot's filters in yaw hide it"
    if abs(curve := values.get("thrust_curve", 0.0)) > 0.1:
        notes.append(
            f"Thrust is not linear in the command, which no vehicle file holds. Add {curve:.2f} to "
            "the thrust_curve that the bridge flew with (by default THR_MDL_FAC or "
            "MOT_THST_EXPO), fly, and identify again"
        )
    estimates = {
        each: FittedValue(
            each.name,
            each.unit,
            each.prior,
            values[each.name],
            deviation * each.spread * (values[each.name] if each.ratio else 1.0),
            kept.get(each.name, ""),
        )
        for each, deviation in zip(unknowns, search.deviations.tolist(), strict=True)
    }
    keys, span = vehicle.model_dump(), STEPS * dynamics.period
    keys |= {key: _rounded(value, keys[key]) for key, value in dynamics.keys(values).items()}
    return Identification(
        validate(type(vehicle), keys, "the fitted vehicle"),
        [estimate for each, estimate in estimates.items() if not each.trim],
        [estimate for each, estimate in estimates.items() if each.trim],
        errors,
        (fitted.size * span, held_out.size * span, span - _LEAD * dynamics.period),
        notes,
    )


def _asked_to_keep(
    unknowns: list[Unknown], keep: Collection[str], has_thrust: bool
) -> dict[str, str]:
    groups = {
        u.name: u.name.removesuffix("_x").removesuffix("_y").removesuffix("_z")
        for u in unknowns
        if not u.trim
    }
    if not has_thrust:  # nothing else can take the gain
        groups["thrust_gain"] = "mass"
    if wrong := set(keep) - {"mass", *groups, *groups.values()}:
        choices = ", ".join(dict.fromkeys(["mass", *groups.values()]))
        raise SymtrackError(f"cannot keep {min(wrong)!r:.40}: what is fitted is {choices}")
    return {name: "as asked" for name, group in groups.items() if {name, group} & set(keep)}


def _require_skill(log: FlightLog, errors: dict[str, dict[str, float]], coasting: float) -> None:
    if (error := errors["fitted"]["position_m"]) > max(0.8 * coasting, _SMALL_ERROR):
        raise SymtrackError(
            f"no fit explains {log.name}: it predicts the held-out positions to {error:.2g} m, and "
            f"a constant velocity to {coasting:.2g} m. Check its units, frames and commands"
        )
    if (ratio := _typical(errors["fitted"]) / min(map(_typical, errors.values()))) > 1.15:
        raise SymtrackError(
            f"the fit predicts the held-out part of {log.name} {ratio:.1f} times worse "
            "than the given file does, so nothing was written: fly the excitation mission"
        )


def _typical(errors: dict[str, float]) -> float:
    return float(np.exp(np.mean(np.log(np.array(list(errors.values())) + 1e-5))))


def _prediction(shooting: Shooting, windows: Windows, fit: Fit) -> dict[str, float]:
    """Open loop, from a first state that is fitted to each window's first samples alone.

    A gust that is fitted there too may help or mislead, so every model gets the better of the two.
    """
    early = (np.arange(STEPS) < _LEAD)[:, None, None]
    lead, rest = (windows._replace(present=windows.present * part) for part in (early, ~early))
    results, counts = [], rest.present.sum(axis=(0, 2))[::3]
    for gusts in fit.gusts, 1e-6 * fit.gusts:
        guess = fit._replace(gusts=gusts).restarted(windows)
        starts = shooting.fit(lead, np.zeros(len(fit.spreads), bool), guess).starts
        squares = np.square(shooting.linearised(fit.spreads, starts, rest)[0]).sum(axis=(0, 1))
        parts = zip(QUANTITIES, np.split(squares, 4), counts, strict=True)
        results.append({key: float(np.sqrt(part.sum() / n)) for key, part, n in parts if n})
    return min(results, key=_typical)


def _rounded(value: Any, given: Any) -> Any:
    """To five digits, but exactly as given where it was kept."""
    if isinstance(value, list):
        return list(map(_rounded, value, given or [None] * len(value)))
    return given if given and abs(value / given - 1) < 1e-9 else float(f"{round(value, 14):.5g}")
