"""Compiles with the options that suit our programs, and keeps the results for other runs."""

import contextlib
import functools
import hashlib
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

from symtrack_ros.files import replacing

# The rollout is thousands of tiny element-wise operations. XLA's options come and go, so setup.py
# pins the JAX series that has these.
_CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512, "xla_cpu_multi_thread_eigen": False}
_MULTI_OUTPUT_FUSION = "--xla_backend_extra_options=xla_cpu_use_multi_output_fusion=1"
_TRACED_PACKAGES = ("geometry", "vehicles", "symmetry", "control", "learning")

Built = TypeVar("Built")


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "symtrack"


@functools.cache
def configure() -> None:
    """Set JAX up for training. Some of this takes effect only before its first computation."""
    os.environ["XLA_FLAGS"] = f"{_MULTI_OUTPUT_FUSION} {os.environ.get('XLA_FLAGS', '')}"
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # each thread runs its own call
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_directory() / "xla"))


def _options() -> dict[str, Any] | None:
    configure()
    return _CPU_OPTIONS if jax.default_backend() == "cpu" else None


def jit(function: Callable[..., Any], **more: Any) -> Callable[..., Any]:
    return jax.jit(function, compiler_options=_options(), **more)


def shared(build: Callable[..., Built]) -> Callable[..., Built]:
    """Runs that give `build` equal arguments, in any thread, share one program and its code."""
    cached, lock = functools.lru_cache(16)(build), threading.Lock()

    @functools.wraps(build)
    def locked(*arguments: Any) -> Built:
        with lock:
            return cached(*arguments)

    return locked


@functools.cache
def _source_digest() -> str:
    root = Path(__file__).resolve().parents[1]
    files = sorted(file for name in _TRACED_PACKAGES for file in (root / name).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def compiled(name: str, function: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
    """`function` for arrays like `examples`. With their shapes, `name` must identify it.

    JAX caches machine code, but would trace and differentiate anew in every process, which takes
    half as long as training. So the traced program is cached too, as StableHLO.
    """
    configure()
    backend = jax.default_backend()
    shapes = jax.tree.map(lambda array: (np.shape(array), str(array.dtype)), examples)
    key = repr((name, shapes, backend, jax.__version__, _source_digest()))
    path = cache_directory() / "traced" / hashlib.sha256(key.encode()).hexdigest()
    try:
        lowered = _lower(path.read_bytes(), examples)
    except Exception:  # absent or damaged
        program = bytes(jax.export.export(jax.jit(function))(*examples).serialize())
        with contextlib.suppress(OSError), replacing(path) as scratch:  # a cache is optional
            scratch.write_bytes(program)
        lowered = _lower(program, examples)
    return lowered.compile(_options())


def _lower(program: bytes, examples: tuple[Any, ...]) -> jax.stages.Lowered:
    return jax.jit(jax.export.deserialize(bytearray(program)).call).lower(*examples)
