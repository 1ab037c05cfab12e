"""The planner: against minsnap-trajectories, at scale, in flight, and against SLSQP."""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import minsnap_trajectories as peer
import numpy as np
from scipy.optimize import minimize

from bench.common import Rows
from symtrack_ros.planning.curves import ORDERS
from symtrack_ros.planning.minimum_snap import minimum_snap
from symtrack_ros.planning.mission import Mission, Waypoint
from symtrack_ros.planning.planner import plan_mission
from symtrack_ros.planning.replanning import replan
from symtrack_ros.planning.route import Route, knots_of
from symtrack_ros.planning.timing import fastest, timed
from symtrack_ros.vehicles.description import load_vehicle

CRAZYFLIE, SEED = load_vehicle("crazyflie"), 2027


def clocked(job: Callable[..., Any], *arguments: Any, repeats: int = 1) -> tuple[Any, float]:
    """The result, and the median time in ms."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = job(*arguments)
        seconds.append(time.perf_counter() - started)
    return result, 1e3 * float(np.median(seconds))


def against_peer(rng: np.random.Generator, count: int) -> dict[str, Any]:
    points, times = rng.uniform(0, 3, (count, 3)), np.cumsum([0, *rng.uniform(1, 2, count - 1)])
    rest = dict.fromkeys(["velocity", "acceleration", "jerk"], np.zeros(3))
    waypoints = [
        peer.Waypoint(t, point, **(rest if t in times[[0, -1]] else {}))
        for t, point in zip(times, points, strict=True)
    ]
    theirs, slow = clocked(
        lambda: peer.generate_trajectory(waypoints, 7, num_continuous_orders=4), repeats=5
    )
    ours, quick = clocked(minimum_snap, points, times, repeats=51)
    samples = np.linspace(0, times[-1], 999)
    expected = peer.compute_trajectory_derivatives(theirs, samples, 4)
    gap = np.abs([ours(samples, order) for order in range(4)] - expected).max()
    return {
        "case": f"peer, {count}",
        "ms": quick,
        "peer ms": slow,
        "ratio": slow / quick,
        "gap": gap,
    }


def at_scale(rng: np.random.Generator, kind: str, count: int) -> dict[str, Any]:
    points = rng.uniform(0.5, 3.5, (count, 3)).tolist()
    keys: dict[str, Any] = {"waypoints": points, "max_speed": 3.0}
    if kind == "timed":
        keys["waypoints"] = [{"position": p, "time": 5 * i} for i, p in enumerate(points)]
    mission = Mission(**keys, corridor=0.2 if kind == "corridors" else None)
    _, ms = clocked(plan_mission, mission, CRAZYFLIE, repeats=3 if count < 5000 else 1)
    tracemalloc.start()
    plan_mission(mission, CRAZYFLIE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"case": f"{kind}, {count}", "ms": ms, "MB": peak / 1e6}


def in_flight(rng: np.random.Generator, name: str, speed: float | None) -> dict[str, Any]:
    mission = Mission(waypoints=[[0, 0, 1], [3, 3, 3]], max_speed=speed)
    plan, spent, stops = plan_mission(mission, load_vehicle(name)), [], 0
    for _ in range(500):
        rows = rng.uniform([0, 0, 1, -3], [3, 3, 4, 3], (10, 4)).tolist()
        waypoints = [Waypoint(position=row[:3], yaw=row[3]) for row in rows]
        plan, ms = clocked(replan, plan, rng.uniform(0, plan.duration), waypoints)
        spent.append(ms)
        stops += len(plan.envelopes) > 1
    median, p99, most = np.percentile(spent, [50, 99, 100]).tolist()
    within = float(np.mean(np.less(spent, 10)))
    return {
        "case": f"replan, {name}, {speed}",
        "ms": median,
        "p99": p99,
        "most": most,
        "in 10 ms": within,
        "stops": stops / 500,
    }


def against_optimiser(rng: np.random.Generator, corridor: float | None) -> dict[str, Any]:
    """SLSQP on the true loads starts from our timing, and may use all of each limit."""
    rules, gaps = plan_mission(Mission(hold=1, max_speed=3.0), CRAZYFLIE).rules, []
    envelope = rules.envelope()
    for _ in range(10):
        waypoints = [Waypoint(position=point) for point in rng.uniform(0, 3, (8, 3)).tolist()]
        route = Route(
            knots_of(waypoints, corridor, np.zeros((ORDERS, 4)), False), rules.bounds, np.inf
        )
        ours = fastest(route, envelope).curve.durations

        def room(logs: np.ndarray, route: Route = route) -> np.ndarray:
            return 1 - timed(route, envelope, np.exp(logs)).shares.ravel()

        best = minimize(
            lambda logs: np.log(np.exp(logs).sum()),
            np.log(ours),
            method="SLSQP",
            constraints={"type": "ineq", "fun": room},
            options={"maxiter": 30, "eps": 1e-5},
        )
        gaps.append(100 * (ours.sum() / np.exp(best.fun) - 1))
    return {
        "case": f"% slower, corridor {corridor}",
        "gap": float(np.median(gaps)),
        "most": max(gaps),
    }


def run() -> Rows:
    rng = np.random.default_rng(SEED)
    flyers = ("crazyflie", None), ("crazyflie", 2.5), ("hummingbird", 4.0), ("astrobee", None)
    return [
        *(against_peer(rng, count) for count in (10, 100, 300)),
        *(in_flight(rng, *flyer) for flyer in flyers),
        *(
            at_scale(rng, kind, n)
            for kind in ("timed", "untimed", "corridors")
            for n in (10, 1000, 10000)
        ),
        *(against_optimiser(rng, corridor) for corridor in (None, 0.1)),
    ]
