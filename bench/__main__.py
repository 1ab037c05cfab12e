"""Runs the benchmarks one after another, prints their tables and keeps them in out/bench."""

import argparse
import importlib
import json
import subprocess
import sys

from bench.common import OUT, Rows, exam_path

NAMES = (
    "exam",
    "airframes",
    "recovery",
    "margins",
    "training",
    "gpu",
    "learner",
    "paper",
    "free_flyers",
    "planning",
    "rehearsal",
    "evaluation",
    "identification",
    "sac",
    "reversibility",
    "discovery",
    "dqn",
    "simulator",
    "step",
    "latency",
    "memory",
    "commands",
    "functions",
    "limits",
    "manual",
)


def markdown(rows: Rows) -> str:
    columns = list(dict.fromkeys(key for row in rows for key in row))
    cells = [[row.get(key, "") for key in columns] for row in rows]
    lines = [columns, ["---"] * len(columns), *cells]
    return "\n".join(
        f"| {' | '.join(f'{x:.4g}' if isinstance(x, float) else str(x) for x in line)} |"
        for line in lines
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(NAMES)}")
    OUT.mkdir(parents=True, exist_ok=True)
    name, *others = names = parser.parse_args().names or NAMES
    for unknown in set(names) - set(NAMES):
        parser.error(f"no benchmark is called {unknown}")
    if others:  # each in a process of its own, as a child's peak memory begins at its parent's
        for name in names:
            subprocess.run([sys.executable, "-m", "bench", name], check=True)
    elif name == "exam" and not exam_path().exists():
        print("\n## exam\nSkipped: set FIELD_EXAM to the path of field_exam.py")
    else:
        rows = importlib.import_module(f"bench.{name}").run()
        (OUT / f"{name}.json").write_text(json.dumps(rows, indent=1))
        print(f"\n## {name}\n{markdown(rows)}", flush=True)


if __name__ == "__main__":
    main()
