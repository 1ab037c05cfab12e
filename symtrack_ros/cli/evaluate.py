"""Measure the tracking in one flight's log, or compare several, and write a report."""

import argparse
from pathlib import Path

from symtrack_ros.cli import logs


def _limit(text: str) -> tuple[str, float]:
    if "=" not in text:
        raise argparse.ArgumentTypeError("give a metric and its limit, as position_rmse_m=0.02")
    return text.partition("=")[0].strip(), logs.at_least_zero(text.partition("=")[2])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("logs", type=Path, nargs="+", metavar="LOG", help=logs.KINDS)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--limit",
        type=_limit,
        action="append",
        default=[],
        metavar="[PHASE.]METRIC=MOST",
        help=f"exit with status {logs.OVER_THE_LIMIT} if it is exceeded; may be repeated",
    )
    group = logs.add_window_arguments(parser)
    group.add_argument("--phase", help="such as cruise; default: all, or a supervisor's track")
    logs.add_source_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from symtrack_ros.errors import require_modules

    topics = logs.topics_of(args)
    require_modules("plotly", extra="report")
    from symtrack_ros.logs.evaluation import ScoredSpan, evaluate_all, exceeded, headline

    window, failed = ScoredSpan(args.start, args.end, args.phase), False
    limits = dict(sorted(args.limit, reverse=True))  # of a repeated key, the tightest
    for summary in evaluate_all(args.logs, args.out, topics, args.columns, window):
        problems = [f"FAILED: {line}" for line in exceeded(summary, limits)]
        for line in headline(summary), *summary["notes"], *problems:
            logs.say(f"{summary['log']}: " * (len(args.logs) > 1) + line)
        failed |= bool(problems)
    logs.say(f"Wrote {args.out / 'report.html'} and {args.out / 'metrics.json'}")
    return logs.OVER_THE_LIMIT * failed
