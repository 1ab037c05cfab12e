"""Package metadata for both pip and colcon."""

import ast
from pathlib import Path

from setuptools import find_packages, setup

PACKAGE = "symtrack_ros"
SHARE = f"share/{PACKAGE}"
NODES = ["controller", "planner", "recorder", "simulator", "standin", "supervisor", "trainer"]
MESSAGES = [
    "diagnostic-msgs",
    "geometry-msgs",
    "nav-msgs",
    "sensor-msgs",
    "std-msgs",
    "std-srvs",
    "trajectory-msgs",
]


def shared(folder: str, pattern: str) -> tuple[str, list[str]]:
    return f"{SHARE}/{folder}", sorted(map(str, Path(folder).glob(pattern)))


# onnxruntime and onnxruntime-gpu provide one module, so each is an extra and neither is required.
CPU = ["onnxruntime>=1.17"]
MAVLINK = ["pymavlink>=2.4.41", "pyserial"]
REPORT = ["lz4", "matplotlib", "plotly>=5.18", "pyulog", "zstandard"]
REPORT += ["rosbags>=0.11,<0.12"]  # logs/writer.py flushes its MCAP writer
# learning/compiler.py depends on CPU compiler options of this JAX series.
TRAIN = ["jax>=0.12.2,<0.13", "flatbuffers", "matplotlib", "onnx>=1.15", "rich"]
GYM = [*TRAIN, "gymnasium>=1.1"]
SIM = [*REPORT, *MAVLINK, "pybullet>=3.2.5"]
# dm_control requires labmaze, which our tasks do not use, and which has no build after Python 3.12.
# There it is installed without its dependencies, and these are the others.
CONTROL_SUITE = ["dm_control; python_version < '3.13'", "absl-py", "dm-env", "dm-tree", "glfw"]
CONTROL_SUITE += ["lxml", "mujoco", "protobuf", "pyopengl", "pyparsing", "requests", "tqdm"]
PEER_LEARNER = ["stable-baselines3", "torch"]

setup(
    name=PACKAGE,
    version=ast.literal_eval(
        Path(PACKAGE, "__init__.py").read_text().partition("__version__ = ")[2]
    ),
    description="Symmetry-reduced trajectory tracking for flying robots, trained in seconds",
    license="Apache-2.0",
    # A node runs on the Python of its ROS distribution, and that of Humble is 3.10.
    python_requires=">=3.10",
    packages=find_packages(include=[f"{PACKAGE}*"]),
    package_data={PACKAGE: ["py.typed", "logs/report.html"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (SHARE, ["package.xml"]),
        shared("launch", "*.launch.py"),
        shared("config", "*.*"),
        shared("config/mappings", "*.yaml"),
        shared("config/missions", "*.yaml"),
        shared("config/vehicles", "*.yaml"),
        shared("models", "*.onnx"),
        shared("sim", "*.*"),
    ],
    install_requires=[
        "numpy>=1.24",
        "piqp>=0.6",
        "pydantic>=2.7",
        "ruamel.yaml>=0.17",
        "scipy>=1.10",
        "threadpoolctl>=3",
    ],
    extras_require={
        "cpu": CPU,
        "gpu": ["onnxruntime-gpu>=1.17"],
        "train": TRAIN,
        "train-gpu": [*TRAIN, "jax[cuda13]"],
        "gym": GYM,
        "control": [*TRAIN, "gymnasium[box2d]>=1.1", *CONTROL_SUITE],
        "cluster": ["distributed"],
        "report": REPORT,
        "mavlink": MAVLINK,
        "sim": SIM,
        # Only for a machine without ROS: a robot must use its own.
        "ros": ["ros-rclpy[fastrtps]==9.1.2", *(f"ros-{name}" for name in MESSAGES)],
        "test": [
            *CPU,
            *GYM,
            *SIM,
            "distributed",
            "pytest",
            "pytest-xdist>=3.8",
            "rotorpy==3.0.0",
            "minsnap-trajectories",
            "mcap",
            "colcon-core",
            "colcon-ros",
            "colcon-bash",
            "colcon-recursive-crawl",
            "setuptools<80",  # as colcon needs
        ],
        "torch": PEER_LEARNER,
        "lint": ["import-linter", "mypy", "ruff"],
        "bench": [
            "casadi",
            "crazyflow==0.4.0",
            "foundation-policy==1.0.2",
            "rotorpy==3.0.0",
            *PEER_LEARNER,
        ],
    },
    entry_points={
        "console_scripts": [
            f"symtrack = {PACKAGE}.cli.main:main",
            f"symtrack_builder = {PACKAGE}.nodes.graphs.builder:main",
            *(f"symtrack_{node} = {PACKAGE}.nodes.{node}:main" for node in NODES),
        ]
    },
)
