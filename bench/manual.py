"""Runs the manual's commands as they stand, outside the checkout, from a new install.

With ROS 2 sourced, that is a colcon workspace. Without it, the commands that need ROS are left out.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.common import ROOT, Rows, copy_of_checkout
from bench.pages import PAGES, examples, sections

# Blocks that a test runs instead: for a vehicle it gives them a stand-in's link.
TESTED = {"/dev/tty": "test_rehearsal.py, test_launch.py", "sled.py": "test_docs.py"}
HAS_ROS = bool(shutil.which("ros2"))
_SOURCED = "ROS_DISTRO AMENT_PREFIX_PATH LD_LIBRARY_PATH PYTHONPATH ${!_ROS_WHEELS*}"
_ONLY_WITH_ROS = re.compile(r"^(ros2 |python -m colcon test).*", re.M)


def write_logs(folder: Path) -> None:
    """Those that a user would bring."""
    from bench.evaluation import write_csv
    from bench.limits import write_ulog

    write_ulog(folder / "monday.ulg", 5000)
    write_csv(folder / "tuesday.csv", 5000)


def run() -> Rows:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        checkout = copy_of_checkout(workspace := Path(scratch, "workspace"))
        subprocess.run([sys.executable, "-m", "venv", plain := Path(scratch, "venv")], check=True)
        environment = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
        environment |= {"PLAIN": str(plain), "WORK": str(workspace), "XDG_CACHE_HOME": scratch}
        without_ros = f'unset {_SOURCED}; . "$PLAIN/bin/activate"'
        with_ros = '. "$WORK/venv/bin/activate"; . "$WORK/install/setup.bash"'
        for page in PAGES:  # the first installs
            (own := Path(scratch, f"{page.stem} é")).mkdir()
            if page.stem == "logs":
                write_logs(own)
            for heading, text in sections(page).items():
                script = "".join(examples(text, "sh"))
                if not script or any(mark in script for mark in TESTED):
                    continue
                folder, setup = own, with_ros if HAS_ROS else without_ros
                if "workspace" in heading:
                    folder, setup = workspace, ""
                elif "pip install" in script:
                    folder, setup = shutil.copytree(checkout, own / heading), without_ros
                elif "gym:" in script:
                    setup += '; pip install --quiet "$WORK/src/symtrack_ros[gym]"'
                if not HAS_ROS or setup == without_ros:
                    script = _ONLY_WITH_ROS.sub("", script)
                script = re.sub("^make test.*", "", script, flags=re.M)  # it is CI's own command
                started, command = time.perf_counter(), ["bash", "-ec", f"{setup}\n{script}"]
                status = subprocess.call(command, cwd=folder, env=environment, stdout=sys.stderr)
                place = f"{page.relative_to(ROOT)}#{heading}"
                rows.append(
                    {"section": place, "status": status, "s": time.perf_counter() - started}
                )
                print(*rows[-1].values(), flush=True)
    return rows
