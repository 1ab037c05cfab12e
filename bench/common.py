"""What the benchmarks share."""

import importlib.util
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

from symtrack_ros.vehicles.base import Vehicle

ROOT = Path(__file__).resolve().parents[1]
OUT = ROOT / "out" / "bench"
VEHICLES = ("crazyflie", "hummingbird")
SYMTRACK = (sys.executable, "-m", "symtrack_ros")
Rows = list[dict[str, Any]]


def copy_of_checkout(workspace: Path) -> Path:
    """As `src/symtrack_ros`, in a git repository of its own."""
    built = ".*", "build", "dist", "install", "log", "out", "flights", "*.egg-info", "__pycache__"
    copy = workspace / "src" / "symtrack_ros"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(*built))
    author = "-c", "user.name=symtrack", "-c", "user.email=maintainers@symtrack.invalid"
    for step in ["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Copy"]:
        subprocess.run(["git", "-C", copy, *step], check=True, capture_output=True)
    return copy


def exam_path() -> Path:
    return Path(os.environ.get("FIELD_EXAM", ROOT.parent / "shared" / "exam" / "field_exam.py"))


def load_exam() -> ModuleType:
    spec = importlib.util.spec_from_file_location("field_exam", exam_path())
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def measure(*command: object, **options: Any) -> tuple[float, float]:
    """Seconds from the process's start, and the peak MB of the largest process."""
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def train_command(vehicle: str | Vehicle, name: str, *options: object) -> tuple[list[str], Path]:
    """The command line, and the policy file that it writes."""
    out = OUT / "policies" / f"{name}.onnx"
    out.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(vehicle, Vehicle):
        out.with_suffix(".yaml").write_text(json.dumps(vehicle.model_dump()))
        vehicle = str(out.with_suffix(".yaml"))
    arguments = ["train", vehicle, "--out", out, "--force", *options]
    return [*SYMTRACK, *map(str, arguments)], out


def train(vehicle: str | Vehicle, name: str, *options: object) -> Path:
    command, out = train_command(vehicle, name, *options)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return out


def in_processes(function: Callable[..., Any], jobs: Iterable[tuple], workers: int = 2) -> list:
    """Each job in a fresh interpreter."""
    context = multiprocessing.get_context("spawn")
    with (
        mock.patch.dict(os.environ, OPENBLAS_NUM_THREADS="1"),  # the workers have a core each
        ProcessPoolExecutor(workers, context, max_tasks_per_child=1) as pool,
    ):
        return [future.result() for future in [pool.submit(function, *job) for job in jobs]]
