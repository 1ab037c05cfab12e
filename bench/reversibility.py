"""How far reversed transitions are from feasible: on each task, and for one cause at a time."""

from bench.common import Rows
from symtrack_ros.learning.mdp.paper import TASKS
from symtrack_ros.learning.mdp.task import default_task
from symtrack_ros.learning.offpolicy.hosted import Hosted
from symtrack_ros.learning.offpolicy.problem import Problem
from symtrack_ros.learning.offpolicy.tracking import Tracking
from symtrack_ros.research.benchmarks import NAMED, find_benchmark
from symtrack_ros.research.control_suite import ControlSuiteWorld
from symtrack_ros.vehicles.description import load_vehicle


def _crazyflie(*kept: str) -> Problem:
    """With its delay, but only these of its losses."""
    vehicle = load_vehicle("crazyflie")
    ideal = dict.fromkeys(("drag", "quadratic_drag", "angular_drag"), (0.0,) * 3)
    ideal |= {"translational_lift": 0.0, "motor_time_constant": 0.0}
    changes = {key: value for key, value in ideal.items() if key not in kept}
    return Tracking(default_task(vehicle.model_copy(update=changes)))


def _walker(contact: bool) -> Problem:
    """Without damping or joint limits, by Runge-Kutta, and with a hundredth of its torque."""

    def make() -> ControlSuiteWorld:
        world = ControlSuiteWorld("walker", "stand", friction=0.0)
        model = world.physics.model
        model.opt.integrator, model.jnt_limited[:] = 1, 0
        model.actuator_gear[:] *= 0.01
        if not contact:
            model.geom_contype[:] = model.opt.gravity[:] = 0
        return world

    return Hosted(make)


def run() -> Rows:
    names = [name for name in (*NAMED, *TASKS) if "pixels" not in name]
    problems = {name: find_benchmark(name).problem() for name in names} | {
        "cartpole, on its stops too": Hosted(lambda: ControlSuiteWorld("cartpole", "swingup", 0.0)),
        "astrobee.yaml": Tracking(default_task(load_vehicle("astrobee"))),
        "crazyflie.yaml": find_benchmark("crazyflie").problem(),
        "crazyflie, no losses": _crazyflie(),
        "crazyflie, drag alone": _crazyflie("drag"),
        "crazyflie, rotor lag alone": _crazyflie("motor_time_constant"),
        "lossless walker, afloat": _walker(contact=False),
        "lossless walker, on the floor": _walker(contact=True),
    }
    measured = {name: problem.feasibility() for name, problem in problems.items()}
    return [{"task": name, **x._asdict(), "holds": x.holds} for name, x in measured.items()]
