"""The one exception that users are meant to read."""

import importlib.util


class SymtrackError(Exception):
    """Bad input or a failed job. The message names the cause and is shown without a traceback."""


def require_ros() -> None:
    if importlib.util.find_spec("rclpy") is None:
        raise SymtrackError(
            "rclpy is not installed: source ROS 2's setup.bash or, only on a machine without ROS, "
            "install symtrack again with its extra 'ros', as in pip install '.[ros]'"
        )


def require_modules(*modules: str, extra: str) -> None:
    """Say what to install if an optional dependency is missing. Nothing is imported."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise SymtrackError(
                f"{module} is not installed: install symtrack again with its extra '{extra}', "
                f"as in pip install '.[{extra}]'"
            )
