"""How well a multirotor's assumed symmetries hold in a flight, by the model that fits its log."""

import math
from typing import Any

import numpy as np

from symtrack_ros.geometry import Floats
from symtrack_ros.identification.fitting import FittedValue, identify
from symtrack_ros.identification.unknowns import imbalance_pattern
from symtrack_ros.identification.windows import TooShort
from symtrack_ros.logs.flight import FlightLog
from symtrack_ros.symmetry.airframe import Symmetry, airframe_group
from symtrack_ros.symmetry.finite import FiniteGroup
from symtrack_ros.vehicles import Multirotor

MOST_WIND = 0.5  # m/s
MOST_IMBALANCE, MOST_INERTIA = 0.04, 0.1  # between a rotor, or a moment, and its image
_DRAWS = 2000


def _judged(sizes: Floats, most: float) -> dict[str, Any]:
    """From draws of an asymmetry. The first is at the fitted values."""
    low, high = np.quantile(sizes, [0.025, 0.975]).tolist()
    verdict = "holds" if high < most else "broken" if min(low, sizes[0]) > most else "undetermined"
    return {"verdict": verdict, "size": float(sizes[0]), "bound": high, "tolerance": most}


def _name(element: Symmetry) -> str:
    angle = round(math.degrees(math.atan2(element.matrix[1, 0], element.matrix[0, 0]))) % 360
    if np.linalg.det(element.matrix) < 0:
        return f"mirror in the line at {angle / 2:g}°"
    return f"turn by {angle}°" if angle else "identity"


def _measures(
    vehicle: Multirotor, group: list[Symmetry], fitted: list[FittedValue]
) -> list[dict[str, Any]]:
    """Of yaw, and then of each element."""
    noise = np.random.default_rng(0).normal(size=(len(fitted), _DRAWS)) * (np.arange(_DRAWS) > 0)
    draws = {x.name: x.value + x.deviation * row for x, row in zip(fitted, noise, strict=True)}
    wind = np.hypot(draws["wind_x"], draws["wind_y"])
    measures = [{"wind_m_s": _judged(wind, MOST_WIND)}]
    strengths = imbalance_pattern(vehicle.allocation()) @ [draws[f"imbalance_{x}"] for x in "xyz"]
    stretch = (draws["inertia_x"] - draws["inertia_y"]) / (draws["inertia_x"] + draws["inertia_y"])
    given = vehicle.inertia[0][0], vehicle.inertia[1][1]
    stretch -= (given[0] - given[1]) / sum(given)
    for element in group:
        gaps = np.abs(strengths - strengths[list(element.rotors)]).max(axis=0)
        swapped = abs(element.matrix[0, 1])  # how far it takes the x axis to the y axis
        measures.append(
            {
                "rotor_imbalance": _judged(gaps, MOST_IMBALANCE),
                "inertia": _judged(2 * np.abs(stretch) * swapped, MOST_INERTIA),
            }
        )
    return measures


def _verdict(measure: dict[str, Any]) -> str:
    verdicts = {each["verdict"] for each in measure.values()} or {"undetermined"}
    return "broken" if "broken" in verdicts else max(verdicts)


def assess(log: FlightLog, vehicle: Multirotor) -> dict[str, Any]:
    """The contents of symmetry.json. Its group is the largest of which every element holds."""
    airframe, doubt = airframe_group(vehicle), ""
    try:
        result = identify(log, vehicle)
        measures = _measures(vehicle, airframe, [*result.estimates, *result.trims])
    except TooShort as error:
        measures, doubt = [{}] * (1 + len(airframe)), str(error)
    names = ["yaw", *map(_name, airframe)]
    assumed = [
        {"name": name, "verdict": "holds" if name == "identity" else _verdict(measure)} | measure
        for name, measure in zip(names, measures, strict=True)
    ]
    matrices = np.array([each.matrix for each in airframe])
    holding = {index for index, each in enumerate(assumed[1:]) if each["verdict"] == "holds"}
    members = [each for each in FiniteGroup.of(matrices).subgroups() if set(each) <= holding][-1]
    if unsure := [each["name"] for each in assumed if each["verdict"] == "undetermined"]:
        doubt = doubt or f"the flight does not settle {', '.join(unsure)}"
    elements = [
        {
            "name": names[1 + i],
            "body": (matrices[i].round(12) + 0.0).tolist(),
            "rotors": airframe[i].rotors,
        }
        for i in members
    ]
    group = FiniteGroup.of(matrices[members])
    return {
        "order": group.order,
        "verdict": group.verdict(in_doubt=bool(set(unsure) - {"yaw"})),
        "doubt": doubt,
        "assumed": [each for each in assumed if each["name"] != "identity"],
        "elements": elements,
    } | group.structure()
