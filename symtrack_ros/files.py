"""Reads users' YAML into checked schemas, and writes files atomically."""

import contextlib
import difflib
import json
import math
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic
from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.events import AliasEvent, ScalarEvent

from symtrack_ros.errors import SymtrackError

MAX_YAML_BYTES = 1 << 20
MAX_YAML_VALUES = 20_000  # keys and lists count, and so does all that an alias repeats
_DEEPEST_YAML = 50
_LONGEST_PLAIN = 2000  # characters; Python refuses to print an integer that is much longer
_MOST_PROBLEMS_SHOWN = 5
_INVISIBLE = {"\t": "tabs", "\xa0": "no-break spaces"}

# pydantic would read `true` as 1; as text it is refused.
_NO_FLAGS = pydantic.BeforeValidator(lambda x: str(x) if isinstance(x, bool) else x)
Number = Annotated[float, pydantic.Field(allow_inf_nan=False), _NO_FLAGS]
Positive = Annotated[Number, pydantic.Field(gt=0)]
NonNegative = Annotated[Number, pydantic.Field(ge=0)]
Triple = tuple[Number, Number, Number]
ANY_CASE = pydantic.BeforeValidator(lambda text: text.lower() if isinstance(text, str) else text)


class Schema(pydantic.BaseModel):
    """Base of every file's schema: immutable, finite numbers only, no unknown keys."""

    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        data = cls.respelt(data)
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                close = difflib.get_close_matches(str(key).lower(), cls.model_fields, n=1)
                known = ", ".join(cls.model_fields)
                hint = f"did you mean '{close[0]}'?" if close else f"the keys are {known}"
                if close and close[0] in data and close[0].lower() == str(key).lower():
                    hint = f"it repeats '{close[0]}'"
                elif isinstance(key, int | float):  # {yaw: 1,57} has the key 57
                    hint = "a number needs a decimal point, and not a comma"
                raise ValueError(f"unknown key {key!r:.60}: {hint}")
        return data

    @classmethod
    def respelt(cls, data: Any) -> Any:
        """With its keys in the letter case of the schema's."""
        fields = cls.model_fields
        if not isinstance(data, dict) or data.keys() <= fields.keys():
            return data
        names = {name.lower(): name for name in fields if name not in data}
        return {names.pop(k.lower(), k) if isinstance(k, str) else k: data[k] for k in data}


SchemaT = TypeVar("SchemaT", bound=Schema)


def validate(schema: type[SchemaT], data: object, source: str | Path) -> SchemaT:
    """Check `data`, reporting problems in one line that starts with `source`."""
    try:
        return schema.model_validate(data)
    except pydantic.ValidationError as error:
        problems = [_describe(problem) for problem in error.errors()[:_MOST_PROBLEMS_SHOWN]]
        raise SymtrackError(f"{source}: {'; '.join(problems)}") from None


def validate_subset(schema: type[SchemaT], data: Mapping[str, Any], source: str) -> SchemaT:
    """`validate` on those entries of `data` that the schema has."""
    return validate(schema, {key: data[key] for key in schema.model_fields if key in data}, source)


def _describe(problem: Mapping[str, Any]) -> str:
    place = "".join(f"[{p}]" if isinstance(p, int) else f".{p:.60}" for p in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    if isinstance(problem["input"], str | float | int):
        message += f" (got {problem['input']!r:.60})"
    return f"{place.lstrip('.')}: {message}" if place else str(message)


def read_at_most(path: Path, most_bytes: int) -> bytes:
    with path.open("rb") as file:
        content = file.read(most_bytes + 1)  # a device has no size to ask for
    if len(content) > most_bytes:
        raise SymtrackError(f"{path}: larger than the limit of {most_bytes >> 20} MiB")
    return content


class _BoundedComposer(Composer):
    """A few aliases can stand for billions of values, each of which a schema would check."""

    def __init__(self, loader: YAML, path: Path, most_values: int) -> None:
        super().__init__(loader)
        self._path, self._most, self._count, self._level = path, most_values, 0.0, 0
        self._sizes: dict[str, float] = {}  # by anchor

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, before = self.parser.peek_event(), self._count
        self._level += 1
        if self._level > _DEEPEST_YAML:
            raise SymtrackError(f"{self._path}: nested over the limit of {_DEEPEST_YAML} levels")
        length = len(event.value) if isinstance(event, ScalarEvent) else 0
        if length > _LONGEST_PLAIN and not event.style:
            raise SymtrackError(
                f"{self._path}, line {event.start_mark.line + 1}: expected 'key: value' lines, "
                f"and not over {_LONGEST_PLAIN} characters of text"
            )
        if event.anchor and not isinstance(event, AliasEvent):
            self._sizes[event.anchor] = math.inf  # until it ends, as it may hold its own alias
        node = super().compose_node(parent, index)
        self._level -= 1
        if isinstance(event, AliasEvent):
            self._count += self._sizes[event.anchor]
        else:
            self._count += 1 + length // 100
            self._sizes[event.anchor] = self._count - before
        if self._count > self._most:
            raise SymtrackError(
                f"{self._path}: over the limit of {self._most:,} values, with what aliases repeat"
            )
        return node


def parse_yaml(content: bytes, path: Path, most_values: int = MAX_YAML_VALUES) -> Any:
    """YAML 1.2, in which `3e-4` is a number and a repeated key is an error."""
    yaml: Any = YAML(typ="safe", pure=True)
    yaml.Composer = lambda loader: _BoundedComposer(loader, path, most_values)
    try:
        return yaml.load(content)
    except SymtrackError:
        raise
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        found = [name for mark, name in _INVISIBLE.items() if mark.encode() in content]
        hint = f"; put plain spaces in place of its {' and '.join(found)}" * bool(found)
        problem = " ".join(str(error.problem).split())
        raise SymtrackError(f"{path}, line {line}: not valid YAML: {problem:.200}{hint}") from None
    except Exception as error:  # odd tags and keys raise whatever their constructors do
        reason = str(error).partition("\n")[0]
        raise SymtrackError(f"{path}: not plain YAML in UTF-8 or UTF-16: {reason:.200}") from None


def validate_keys(schema: type[SchemaT], data: object, path: Path) -> SchemaT:
    """`validate`, for all of a YAML file."""
    if not isinstance(data, dict):
        raise SymtrackError(f"{path}: expected 'key: value' lines")
    return validate(schema, schema.respelt(data), path)  # a vehicle's kind is looked up first


def read_yaml(schema: type[SchemaT], path: Path) -> SchemaT:
    return validate_keys(schema, parse_yaml(read_at_most(path, MAX_YAML_BYTES), path), path)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write; it becomes `path` only if the block succeeds."""
    with _scratch_for(path) as scratch:
        yield scratch
        _flush(scratch)
        scratch.replace(path)


@contextlib.contextmanager
def replacing_together(paths: Iterable[Path]) -> Iterator[dict[Path, Path]]:
    """Yield a scratch path to write for each path; either all of them are replaced, or none is."""
    with contextlib.ExitStack() as stack:
        scratch = {path: stack.enter_context(_scratch_for(path)) for path in paths}
        yield scratch
        for path, written in scratch.items():
            if path.is_dir():
                raise SymtrackError(f"{path} is a folder, so it was not replaced: move it away")
            _flush(written)
        move_together(scratch)


def move_together(sources: Mapping[Path, Path]) -> None:
    """Put each value, a file or a folder, in the place of its key; or, on an error, none of them.

    A key whose value does not exist is removed. Everything old is set aside before anything new
    arrives, and is deleted last, so that even a kill neither mixes the two nor loses either.
    """
    aside = {path: _hidden(path, "old") for path in sources if os.path.lexists(path)}
    moves = [*aside.items(), *((new, path) for path, new in sources.items() if new.exists())]
    try:
        for source, destination in moves:
            source.rename(destination)
    except BaseException:
        for source, destination in reversed(moves):
            if not os.path.lexists(source):
                destination.rename(source)
        raise
    for old in aside.values():
        if old.is_dir() and not old.is_symlink():
            shutil.rmtree(old)
        else:
            old.unlink()


def _hidden(path: Path, role: str) -> Path:
    """Return a name beside `path` with the same suffix, by which libraries choose a format."""
    return path.with_name(f".{os.getpid()}.{role}.{path.name}")


@contextlib.contextmanager
def _scratch_for(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = _hidden(path, "new")
    try:
        yield scratch
    finally:
        scratch.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    with path.open("rb") as written:
        os.fsync(written.fileno())


def write_json(path: Path, data: object) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(data, indent=1) + "\n")


def make_writable_folder(path: Path) -> None:
    """Fail before a long job, and not after it."""
    path.mkdir(parents=True, exist_ok=True)
    if not os.access(path, os.W_OK):
        raise SymtrackError(f"{path} is not writable")


def new_flight_folder(namespace: str) -> Path:
    """flights/DATE_TIME, and the namespace so that vehicles launched together do not collide."""
    suffix = namespace.rstrip("/").replace("/", "_")
    return Path("flights", time.strftime("%Y-%m-%d_%H-%M-%S") + suffix)
