"""Reads users' YAML into checked schemas, and writes files atomically."""

import contextlib
import difflib
import json
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError

from symtrack_ros.errors import SymtrackError

MAX_YAML_BYTES = 1 << 20
_MOST_PROBLEMS_SHOWN = 5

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
    def _name_unknown_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                close = difflib.get_close_matches(str(key).lower(), cls.model_fields, n=1)
                known = ", ".join(cls.model_fields)
                hint = f"did you mean '{close[0]}'?" if close else f"the keys are {known}"
                raise ValueError(f"unknown key '{key}': {hint}")
        return data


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
    place = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    if isinstance(problem["input"], str | float | int):
        message += f" (got {problem['input']!r:.60})"
    return f"{place.lstrip('.')}: {message}" if place else str(message)


def read_at_most(path: Path, most_bytes: int) -> bytes:
    if path.stat().st_size > most_bytes:
        raise SymtrackError(f"{path}: larger than the limit of {most_bytes >> 20} MiB")
    return path.read_bytes()


def read_yaml(schema: type[SchemaT], path: Path, most_bytes: int = MAX_YAML_BYTES) -> SchemaT:
    """Read YAML 1.2, in which `3e-4` is a number and a repeated key is an error."""
    text = read_at_most(path, most_bytes)
    try:
        data = YAML(typ="safe", pure=True).load(text)
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        raise SymtrackError(f"{path}, line {line}: not valid YAML: {error.problem}") from None
    except Exception as error:  # odd tags and keys raise whatever their constructors do
        reason = str(error).partition("\n")[0]
        raise SymtrackError(f"{path}: not plain YAML in UTF-8 or UTF-16: {reason}") from None
    if not isinstance(data, dict):
        raise SymtrackError(f"{path}: expected 'key: value' lines")
    return validate(schema, data, path)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write; it becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, data: object) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(data, indent=1) + "\n")


def make_writable_folder(path: Path) -> None:
    """Fail before a long job, and not after it."""
    path.mkdir(parents=True, exist_ok=True)
    if not os.access(path, os.W_OK):
        raise SymtrackError(f"{path} is not writable")


def require_suffix(option: str, path: Path, *suffixes: str) -> None:
    """So that a slip cannot put one kind of file in place of a log or a policy."""
    if path.suffix.lower() not in suffixes:
        raise SymtrackError(f"{option} must end in {' or '.join(suffixes)}: {path}")


def refuse_to_overwrite(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise SymtrackError(f"{path} exists already: choose another name, or pass --force")


def new_flight_folder(namespace: str) -> Path:
    """flights/DATE_TIME, and the namespace so that vehicles launched together do not collide."""
    suffix = namespace.rstrip("/").replace("/", "_")
    return Path("flights", time.strftime("%Y-%m-%d_%H-%M-%S") + suffix)
