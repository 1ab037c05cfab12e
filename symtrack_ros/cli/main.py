"""Entry point. Each command's module imports its heavy libraries only when it runs."""

import argparse
import contextlib
import signal
import sys
from collections.abc import Iterator, Sequence

from symtrack_ros import __version__
from symtrack_ros.cli import (
    discover,
    evaluate,
    fly,
    identify,
    plan,
    preflight,
    replay,
    study,
    train,
)
from symtrack_ros.errors import SymtrackError

COMMANDS = {
    "train": train,
    "plan": plan,
    "fly": fly,
    "preflight": preflight,
    "evaluate": evaluate,
    "replay": replay,
    "identify": identify,
    "discover": discover,
    "study": study,
}
INTERRUPTED = 130  # the shell's status for Ctrl-C


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="symtrack", description="Train, fly and evaluate trajectory-tracking policies."
    )
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        )
    return top


@contextlib.contextmanager
def _stopping_as_on_ctrl_c() -> Iterator[None]:
    """Let SIGTERM and a closed terminal unwind a command, so that it saves and cleans up."""
    numbers = [signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # which nohup sets
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    try:
        with _stopping_as_on_ctrl_c():
            return COMMANDS[args.command].run(args) or 0
    except (SymtrackError, OSError) as error:
        print(f"symtrack {args.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
