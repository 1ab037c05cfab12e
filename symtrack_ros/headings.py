"""What a column's heading says: a quantity, and perhaps its unit."""

import math
import re
from collections.abc import Mapping

Units = Mapping[str, float]  # the factor from each unit to SI; the first is the SI unit


def _spelt(spellings: Mapping[str, float]) -> dict[str, float]:
    return {unit: factor for names, factor in spellings.items() for unit in names.split()}


def _per_second(units: Units) -> dict[str, float]:
    forms = "{}/s", "{}/sec", "{}s", "{}ps"  # the third is how `m_s` reads
    return {form.format(unit): factor for unit, factor in units.items() for form in forms}


LENGTHS = _spelt(
    {
        "m metre metres meter meters": 1.0,
        "mm millimetres millimeters": 0.001,
        "cm centimetres centimeters": 0.01,
        "km": 1000.0,
        "ft foot feet": 0.3048,
        "inch inches": 0.0254,
    }
)
SECONDS = _spelt(
    {
        "s sec secs seconds": 1.0,
        "ms msec millis milliseconds": 1e-3,
        "us \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s usec micros microseconds": 1e-6,
        "ns nsec nanoseconds": 1e-9,
    }
)
ANGLES = _spelt({"rad radians": 1.0, "deg degree degrees °": math.pi / 180})
SPEEDS = _per_second(LENGTHS)
RATES = _per_second(ANGLES) | {"dps": math.pi / 180}
FORCES = {"n": 1.0, "nm": 1.0}  # and torques
# These are not converted, so a heading that ends in one is refused.
_OTHER_UNITS = "in yd yards dm um mi mph kmh kph km/h kt kts knots fps min minutes hours mrad cdeg"
_OTHER_UNITS += " grad rev rpm gf grams kgf lbf mn pwm % lat latitude lon lng longitude"
_ALL_UNITS = {*LENGTHS, *SECONDS, *ANGLES, *SPEEDS, *RATES, *FORCES, *_OTHER_UNITS.split()}
_EVERYDAY_WORDS = {"us", "foot"}
_IN_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]\s*$")
_INDEX = re.compile(r"\d*|[-xyzw]", re.IGNORECASE)  # as in position[0], which names no unit
_WORD = re.compile(r"[^\W_]+|[°%]")
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")
_NO_QUANTITY = re.compile(r"(?<![\w.])(?<!\d )[^\W\d_]+")  # a word, but not the mm of "45 mm"


class UnknownUnit(ValueError):
    """A heading names a unit, or may name one, that is not converted for its quantity."""


def words(heading: str) -> list[str]:
    return [word for word in re.split(r"[\s_()\[\]#.^]+", heading.lower()) if word.strip("-")]


def is_unit(text: str) -> bool:
    return "".join(words(text)) in _ALL_UNITS


def examples(key: str, units: Units) -> str:
    """Return a heading for each different unit, such as `t_s, t_ms, t_us or t_ns`."""
    spellings: dict[float, str] = {}
    for unit, factor in units.items():
        spellings.setdefault(factor, f"{key}_{unit}")
    *others, last = spellings.values()
    return f"{', '.join(others)} or {last}" if others else last


def meaning(
    heading: str, units: Mapping[str, Units], aliases: Mapping[str, str]
) -> tuple[str, float | None] | None:
    """Return the key of `units` that a heading names, and the factor to SI if it names a unit."""
    parts = [word for word in words(heading) if word not in ("pos", "position")]
    for count in 2, 1:
        key, unit = "_".join(parts[:count]), "".join(parts[count:])
        if (key := aliases.get(key, key)) in units and (not unit or unit in units[key]):
            return key, units[key].get(unit)
    return None


def without_unit(heading: str) -> str:
    """Return a heading less what stands in brackets at its end, or less a last word of units."""
    if _IN_BRACKETS.search(heading):
        return _IN_BRACKETS.sub("", heading)
    parts = words(heading)
    return " ".join(parts[:-1]) if parts and is_unit(parts[-1]) else heading


def unit_in(heading: str, units: Units) -> float | None:
    """Return the factor to SI if another tool's heading ends in one of these units."""
    bracketed = _IN_BRACKETS.search(heading)
    if bracketed and not _INDEX.fullmatch(bracketed[1]):
        if (unit := "".join(words(bracketed[1]))) not in units:
            raise UnknownUnit(bracketed[1])
        return units[unit]
    parts = _WORD.findall(_CAMEL_CASE.sub(" ", heading).lower())
    for count in 2, 1:
        if len(parts) > count and (unit := "".join(parts[-count:])) in units:
            return units[unit]
    # A single letter is more often an axis, as in pos_n, than a unit of something else.
    doubtful = [word for word in parts[-1:] if word in _ALL_UNITS - {"m", "s", "n"}]
    doubtful += [word for word in parts if _is_not_si(word, units)]
    if doubtful:
        raise UnknownUnit(doubtful[0])
    return None


def unit_mentioned(text: str, units: Units) -> str | None:
    """Return a unit other than SI that a sentence speaks of, as in "all lengths in mm"."""
    found = (word for word in _NO_QUANTITY.findall(text.lower()) if word not in _EVERYDAY_WORDS)
    return next((word for word in found if _is_not_si(word, units)), None)


def _is_not_si(word: str, units: Units) -> bool:
    return units.get(word, 1.0) != 1.0
