"""Which of a table's columns hold a flight, and in what units: by our headings or a mapping."""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from symtrack_ros import headings
from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import ANY_CASE, Positive, Schema
from symtrack_ros.tables.header import Table
from symtrack_ros.vehicles.state import ATTITUDE, POSITION, RATE, STATE_COLUMNS, VELOCITY

EULER = "roll", "pitch", "yaw"
RATE_COMMAND = "thrust", "roll_rate", "pitch_rate", "yaw_rate"
INPUTS = tuple(f"u{index + 1}" for index in range(32))
_STATE_UNITS: dict[str, headings.Units] = {
    **dict.fromkeys(STATE_COLUMNS[POSITION], headings.LENGTHS),
    **{key: {} for key in STATE_COLUMNS[ATTITUDE]},
    **dict.fromkeys(STATE_COLUMNS[VELOCITY], headings.SPEEDS),
    **dict.fromkeys(STATE_COLUMNS[RATE], headings.RATES),
    **dict.fromkeys(EULER, headings.ANGLES),
}
UNITS: dict[str, headings.Units] = {
    "t": headings.SECONDS,
    **{prefix + key: units for prefix in ("", "ref_") for key, units in _STATE_UNITS.items()},
    **dict.fromkeys([*INPUTS, RATE_COMMAND[0]], headings.FORCES),
    **dict.fromkeys(RATE_COMMAND[1:], headings.RATES),
}
_ALIASES = {"time": "t", "timestamp": "t", "px": "x", "py": "y", "pz": "z"}


class ColumnMapping(Schema):
    columns: dict[str, str] = Field(default_factory=dict)  # our heading: the file's
    frame: Annotated[Literal["enu", "ned"], ANY_CASE] = "enu"
    full_signal: Positive | None = None  # u1, u2, … are motor outputs, from 0 to this

    def theirs(self) -> set[str]:
        return {plain(name.removeprefix("-")) for name in self.columns.values()}


class Column(NamedTuple):
    key: str
    place: int
    factor: float | None  # to SI, if a unit is named
    sign: float = 1.0
    mapped: bool = False

    def remedy(self) -> str:
        """Return the advice on how to state this column's unit."""
        options = headings.examples(self.key, UNITS[self.key])
        if self.mapped:
            return f"in the mapping, write {options} for {self.key}"
        return f"head the column {options}"


def plain(name: str) -> str:
    return " ".join(name.lower().split())


def our_key(heading: str) -> str | None:
    """Return the key that a heading names, whether or not its unit is known."""
    for name in heading, headings.without_unit(heading):
        if meaning := headings.meaning(name, UNITS, _ALIASES):
            return meaning[0]
    return None


def find_columns(table: Table, mapping: ColumnMapping) -> tuple[dict[str, Column], list[str]]:
    """Return the column of each key that the table has, and notes on any that were left out."""
    found: dict[str, Column] = {}
    for ours, theirs in mapping.columns.items():
        column = _mapped(table, mapping, ours, theirs)
        if found.setdefault(column.key, column) is not column:
            raise SymtrackError(
                f"the mapping gives {column.key} twice, the second time as {ours!r:.40}"
            )
    taken = {column.place for column in found.values()}
    others = {i: table.heading(i) for i in range(len(table.names)) if i not in taken}
    for aliases in {}, _ALIASES:  # so that `t` wins over `timestamp`
        settled = set(found)
        for place, heading in others.items():
            meaning = headings.meaning(heading, UNITS, aliases)
            if not meaning or (key := meaning[0]) in settled:
                continue
            if key in found:
                raise SymtrackError(
                    f"{table.path}: both {others[found[key].place]!r:.40} and "
                    f"{heading!r:.40} could be {key}: choose one with --columns"
                )
            found[key] = Column(key, place, meaning[1])
    notes = [
        f"The column {heading!r:.40} was left out, as its unit is unknown"
        for heading in others.values()
        if (named := our_key(heading)) and named not in found
    ]
    return found, notes


def _mapped(table: Table, mapping: ColumnMapping, ours: str, theirs: str) -> Column:
    if not (meaning := headings.meaning(ours, UNITS, _ALIASES)):
        raise SymtrackError(
            f"the mapping's key {ours!r:.40} is unknown, or its unit is: the keys are t, "
            f"{', '.join(_STATE_UNITS)}, those after ref_, u1 and so on, "
            f"and {', '.join(RATE_COMMAND)}"
        )
    (key, factor), name = meaning, plain(theirs.removeprefix("-"))
    places = [place for place, each in enumerate(table.names) if plain(each) == name]
    if len(places) != 1:
        raise SymtrackError(
            f"{table.path} has {len(places)} columns called {name!r:.60}, which the "
            f"mapping names; it has {', '.join(table.names) or 'no header':.2000}"
        )
    column = Column(key, places[0], factor, -1.0 if theirs.startswith("-") else 1.0, mapped=True)
    if factor or not UNITS[key] or (mapping.full_signal and key in INPUTS):
        return column
    heading = table.heading(column.place)
    try:
        return column._replace(factor=headings.unit_in(heading, UNITS[key]))
    except headings.UnknownUnit as unit:
        raise SymtrackError(
            f"{table.path}: the column {heading!r:.60} may be in {str(unit)!r:.20}, and {key} is "
            f"not converted from that unasked: convert the column or, {column.remedy()}"
        ) from None
