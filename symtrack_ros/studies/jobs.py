"""Runs a study's jobs, and keeps each result as soon as it exists."""

import contextlib
import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from symtrack_ros.errors import SymtrackError, require_modules
from symtrack_ros.files import make_writable_folder, replacing, write_json

CONNECTING = 10  # s


class Outcome(NamedTuple):
    """Plain data, so that it travels from a worker that shares no disk with us."""

    record: dict[str, Any]
    policy: bytes  # empty if the job has no policy file


# A job is given a checkpoint's path, and a function that says whether to stop.
Job = Callable[[Path, Callable[[], bool]], Outcome]


@contextlib.contextmanager
def _executor(scheduler: str) -> Iterator[tuple[Executor, Any]]:
    """And an event that its jobs can see."""
    if not scheduler:
        # Compiled code releases the interpreter's lock, so threads fill the cores. BLAS's own
        # threads would halve their speed; Dask turns those off by itself.
        with threadpool_limits(1), ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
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


def _claim(out: Path, identity: Mapping[str, Any]) -> None:
    """Refuse a folder whose results are those of some other study."""
    path, expected = out / "study.json", json.loads(json.dumps(identity))
    if path.exists():
        found = _read(path)
        if changed := [key for key in expected if found.get(key) != expected[key]]:
            raise SymtrackError(
                f"{out} holds a study that differs in {', '.join(changed)}: choose another folder"
            )
    elif (out / "results.json").exists():
        raise SymtrackError(f"{out / 'results.json'} is not from a study: choose another folder")
    make_writable_folder(out / "runs")
    write_json(path, expected)


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise SymtrackError(f"{path} is damaged: delete it, and run the study again") from None


def complete(
    jobs: Mapping[str, Job],
    identity: Mapping[str, Any],
    out: Path,
    scheduler: str = "",
    on_done: Callable[[str, dict[str, Any]], None] = lambda name, record: None,
) -> list[dict[str, Any]]:
    """Run the jobs that `out` lacks; return every record in it, those of earlier calls too."""
    _claim(out, identity)
    runs = out.resolve() / "runs"
    with _executor(scheduler) as (pool, stopping):
        futures = {
            pool.submit(job, runs / f"{name}.checkpoint.npz", stopping.is_set): name
            for name, job in jobs.items()
            if not (runs / f"{name}.json").exists()
        }
        try:
            for future in as_completed(futures):
                name, error = futures[future], future.exception()
                if error and scheduler:
                    raise SymtrackError(f"a Dask worker failed on {name}: {error!r}") from error
                record, policy = future.result()
                if policy:
                    with replacing(runs / f"{name}.onnx") as scratch:
                        scratch.write_bytes(policy)
                write_json(runs / f"{name}.json", record)
                (runs / f"{name}.checkpoint.npz").unlink(missing_ok=True)
                on_done(name, record)
        finally:
            stopping.set()
            for future in futures:
                future.cancel()
    return [_read(path) for path in sorted(runs.glob("[!.]*.json"))]


def choose(variants: list[str] | None, known: list[str]) -> list[str]:
    """Those that were asked for, in the order of `known`; by default all."""
    if unknown := set(variants or ()) - set(known):
        raise SymtrackError(f"no variant '{unknown.pop():.60}': choose from {', '.join(known)}")
    return [variant for variant in known if variant in (variants or known)]


def write_rows(records: list[dict[str, Any]], known: list[str], out: Path) -> None:
    """Sort `records` by variant and seed, and write their rows."""
    order = list(dict.fromkeys(known + [record["row"]["variant"] for record in records]))
    records.sort(key=lambda record: (order.index(record["row"]["variant"]), record["row"]["seed"]))
    write_json(out / "results.json", [record["row"] for record in records])


def write_table(table: str, out: Path) -> str:
    with replacing(out / "table.md") as scratch:
        scratch.write_text(table, encoding="utf-8")
    return table
