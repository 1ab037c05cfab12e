"""Trains each of a study's variants for each seed, and keeps each result as soon as it exists."""

import contextlib
import itertools
import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any, NamedTuple

from symtrack_ros.errors import SymtrackError, require_modules
from symtrack_ros.files import make_writable_folder, replacing, write_json
from symtrack_ros.threads import on_one_thread

CONNECTING = 10  # s
# Whatever any study writes in its folder, besides study.json.
_OUTPUTS = (
    *("runs", "results.json", "feasibility.json", "table.md"),
    *("learning.png", "errors.png", "outcomes.png"),
)

Record = dict[str, Any]  # of one run: a "row" of results.json, and "curves"
Groups = dict[str, list[Record]]  # by variant, in the order of the seeds


class Outcome(NamedTuple):
    """Plain data, so that it travels from a worker that shares no disk with us."""

    record: Record
    policy: bytes = b""  # a policy file, if the run has one


# It is given a variant, a seed, any checkpoint's path, and a function that says whether to stop.
Train = Callable[[str, int, Path | None, Callable[[], bool]], Outcome]
OnDone = Callable[[str, Record], None]  # is given the run's name


def choose(variants: list[str] | None, known: list[str]) -> list[str]:
    """Those that were asked for, in the order of `known`; by default all."""
    if unknown := set(variants or ()) - set(known):
        raise SymtrackError(f"no variant '{unknown.pop():.60}': choose from {', '.join(known)}")
    return [variant for variant in known if variant in (variants or known)]


def complete(
    train: Train,
    variants: list[str],
    seeds: int,
    identity: Mapping[str, Any],
    out: Path,
    scheduler: str = "",
    on_done: OnDone = lambda name, record: None,
) -> None:
    """Train the runs that `out` lacks. `identity` is whatever they must share with those it has.

    A run that fails, as by diverging, would fail again on resuming. So the others finish first.
    """
    _claim(out, identity)
    runs, failures = out.resolve() / "runs", []
    futures: dict[Future[Outcome], str] = {}
    with _executor(scheduler) as (pool, stopping):
        try:
            for seed, variant in itertools.product(range(seeds), variants):
                name = f"{variant}-seed{seed}"
                if not (runs / f"{name}.json").exists():
                    path = runs / f"{name}.checkpoint.npz"
                    futures[pool.submit(_run, train, variant, seed, path, stopping.is_set)] = name
            for future in as_completed(futures):
                name, error = futures[future], future.exception()
                if isinstance(error, SymtrackError):
                    failures.append(f"{name}: {error}")
                elif error and scheduler:
                    raise SymtrackError(f"a Dask worker failed on {name}: {error!r}") from error
                else:
                    _keep(runs, name, outcome := future.result())
                    on_done(name, outcome.record)
        finally:
            stopping.set()
            for future in futures:
                future.cancel()
    if failures:
        raise SymtrackError(f"{len(failures)} of {len(futures)} runs failed. {failures[0]}")


def collect(out: Path, known: list[str]) -> Groups:
    """Return every run in `out`, those of earlier calls too."""
    groups: Groups = {variant: [] for variant in known}
    for path in sorted(out.glob("runs/[!.]*.json")):
        record = _read(path, "row", "curves")
        groups.setdefault(record["row"]["variant"], []).append(record)
    for group in groups.values():
        group.sort(key=lambda record: record["row"]["seed"])
    return {variant: group for variant, group in groups.items() if group}


def _run(
    train: Train, variant: str, seed: int, checkpoint: Path, should_stop: Callable[[], bool]
) -> Outcome:
    """A worker that does not share our disk keeps no checkpoint."""
    return train(variant, seed, checkpoint if checkpoint.parent.is_dir() else None, should_stop)


@contextlib.contextmanager
def _executor(scheduler: str) -> Iterator[tuple[Executor, Any]]:
    """And an event that its jobs can see."""
    if not scheduler:
        # Compiled code releases the interpreter's lock, so threads fill the cores. BLAS's own
        # threads would halve their speed; Dask turns those off by itself.
        with on_one_thread(), ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            yield pool, threading.Event()
        return
    require_modules("distributed", extra="cluster")
    from distributed import Client, Event

    try:
        client = Client(scheduler, timeout=CONNECTING)
    except (OSError, ValueError) as error:
        raise SymtrackError(f"no Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        yield client.get_executor(pure=False), Event(client=client)


def require_unused(out: Path) -> None:
    """Refuse a folder in which a new study would replace, or mix with, what is there."""
    for name in "study.json", *_OUTPUTS:
        if os.path.lexists(out / name):
            raise SymtrackError(f"{out / name} exists already: choose another folder")


def _claim(out: Path, identity: Mapping[str, Any]) -> None:
    """Refuse a folder whose results are those of some other study."""
    path, expected = out / "study.json", json.loads(json.dumps(identity))
    if path.exists():
        found = _read(path)
        if changed := [key for key in expected if found.get(key) != expected[key]]:
            raise SymtrackError(
                f"{out} holds a study that differs in {', '.join(changed)}: choose another folder"
            )
    else:
        require_unused(out)
        write_json(path, expected)
    make_writable_folder(out / "runs")


def _read(path: Path, *keys: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        if isinstance(found := json.loads(path.read_bytes()), dict) and found.keys() >= {*keys}:
            return found
    raise SymtrackError(f"{path} is damaged: delete it, and run the study again")


def _keep(runs: Path, name: str, outcome: Outcome) -> None:
    """The record marks a run as done, so it comes after the policy."""
    if outcome.policy:
        with replacing(runs / f"{name}.onnx") as scratch:
            scratch.write_bytes(outcome.policy)
    write_json(runs / f"{name}.json", outcome.record)
    (runs / f"{name}.checkpoint.npz").unlink(missing_ok=True)
