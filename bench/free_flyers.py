"""The shipped Astrobee and Particle policies in PyBullet, on unseen missions and wrong files."""

import numpy as np
from scipy.spatial.transform import Rotation

from bench.common import Rows, in_processes
from symtrack_ros.control.policy import load_policy
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.geometry import Vec3
from symtrack_ros.planning.mission import Mission
from symtrack_ros.planning.planner import plan_mission
from symtrack_ros.simulation.bullet import BulletVehicle
from symtrack_ros.vehicles import Vehicle
from symtrack_ros.vehicles.costs import Errors
from symtrack_ros.vehicles.plant import TYPICAL_NOISE, Noise, measure
from symtrack_ros.vehicles.state import State

MISSIONS = 4
# The true mass and inertia over the file's, and the delay (s) that the file leaves out.
CONDITIONS = {"as its file": (1.0, 0.0), "30% heavier": (1.3, 0.0), "30% lighter": (0.7, 0.0)}
CONDITIONS["80 ms later"] = (1.0, 0.08)


def _flight(tracker: Tracker, vehicle: Vehicle, true: Vehicle, seed: int) -> tuple[float, ...]:
    rng = np.random.default_rng(seed)
    poses = zip(rng.uniform(-1, 1, (4, 3)), Rotation.random(4, rng=rng).as_quat(), strict=True)
    points = [{"position": p.tolist(), "attitude": q.tolist()} for p, q in poses]
    plan = plan_mission(Mission(waypoints=points), vehicle)
    times = np.arange(0, plan.duration, vehicle.period)
    rows, states, commands = plan.sample(times), [], []
    world = BulletVehicle(true, true.action, State.from_columns(rows[0, :13].tolist()))
    tracker.reset()
    for time, row in zip(times.tolist(), rows.tolist(), strict=True):
        states.append(world.state().columns())
        noise = Noise._make(map(Vec3._make, rng.normal(0, TYPICAL_NOISE).tolist()))
        commands.append(tracker.step_flat(time, measure(world.state(), noise).columns(), row))
        world.step(commands[-1])
    world.close()
    errors = Errors.between(State.from_columns(np.array(states).T), State.from_columns(rows.T[:13]))
    shares = np.array(commands) / vehicle.action_range()[1]
    rms = (np.sqrt(np.mean(x**2)) for x in (errors.position, errors.attitude, np.diff(shares.T)))
    return *rms, np.abs(shares).max()


def _row(name: str, law: str, condition: str) -> dict:
    policy, (factor, lateness) = load_policy(name), CONDITIONS[condition]
    vehicle, tracker = policy.info.vehicle, Tracker(policy, law)
    wrong = {"mass": factor * vehicle.mass, "delay": vehicle.delay + lateness}
    true = vehicle.model_copy(
        update=wrong | {"inertia": (factor * np.array(vehicle.inertia)).tolist()}
    )
    table = np.array([_flight(tracker, vehicle, true, seed) for seed in range(MISSIONS)])
    position, attitude, chatter, _ = table.mean(axis=0).tolist()
    return {
        "policy": name,
        "law": law,
        "vehicle": condition,
        "position mm": 1e3 * position,
        "attitude mrad": 1e3 * attitude,
        "chatter": chatter,
        "peak share of a limit": float(table[:, 3].max()),
    }


def run() -> Rows:
    laws = "network", "geometric"
    jobs = [(name, law, c) for name in ("astrobee", "particle") for c in CONDITIONS for law in laws]
    return in_processes(_row, jobs)
