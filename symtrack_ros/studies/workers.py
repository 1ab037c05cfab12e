"""Runs jobs in worker processes that end when their parent does, however it ends."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from symtrack_ros.errors import SymtrackError

Result = TypeVar("Result")


def run_in_processes(job: Callable[..., Result], calls: Iterable[Sequence[Any]]) -> list[Result]:
    """Call `job` with each sequence of arguments, on every core, and return the results in order.

    Each worker watches a pipe. The parent's end closes on an error, on Ctrl-C, and even on SIGKILL.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers have a core each
    context, cores = multiprocessing.get_context("spawn"), len(os.sched_getaffinity(0))
    watched, held = context.Pipe(duplex=False)
    with watched, ProcessPoolExecutor(cores, context, _follow_parent, (watched,)) as pool, held:
        try:
            futures = [pool.submit(job, *arguments) for arguments in calls]
            results = [future.result() for future in futures]
        except BrokenExecutor:
            raise SymtrackError(
                "a worker process was killed, perhaps for lack of memory: run the study again"
            ) from None
        pool.shutdown()  # before the pipe closes, so that the workers end in good order
    return results


def _follow_parent(pipe: Connection) -> None:
    def exit_when_closed() -> None:
        pipe.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers the terminal's Ctrl-C
    threading.Thread(target=exit_when_closed, daemon=True).start()
