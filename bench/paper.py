"""The tracking paper's study on its three tasks, with five seeds."""

import shutil
import subprocess
import sys

from bench.common import OUT, Rows


def run() -> Rows:
    """Each study prints its own table."""
    rows = []
    for task in "particle", "astrobee", "quadrotor":
        out = OUT / "paper" / task
        shutil.rmtree(out, ignore_errors=True)
        arguments = ["study", "paper", "--task", task, "--seeds", "5", "--out", str(out)]
        subprocess.run([sys.executable, "-m", "symtrack_ros", *arguments], check=True)
        rows.append({"task": task, "results": str(out)})
    return rows
