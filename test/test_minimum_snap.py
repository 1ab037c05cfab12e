"""The library on arrays, against other solvers."""

import minsnap_trajectories as oracle
import numpy as np
import pytest
from scipy.interpolate import BPoly, make_interp_spline
from scipy.optimize import minimize
from support import distance_to_segment, planned

from symtrack_ros.errors import SymtrackError
from symtrack_ros.planning.minimum_snap import MAX_POINTS, minimum_snap
from symtrack_ros.planning.spline import Spline

NAMES = "velocity", "acceleration", "jerk"


def problem(rng, count=6):
    times = np.cumsum([0, *rng.uniform(1, 2, count - 1)])
    return rng.normal(size=(count, 3)) + np.outer(range(count), [2, 0, 0]), times


def snap_cost(path):
    nodes, weights = np.polynomial.legendre.leggauss(4)
    halves = np.diff(path.x)[:, None] / 2
    values = path(path.x[:-1, None] + halves * (nodes + 1), 4)
    return float(np.sum((values**2).sum(axis=2) * weights * halves))


def theirs(points, times, stated, samples):
    waypoints = [
        oracle.Waypoint(time, point, **{k: x for k, x in zip(NAMES, rows) if not np.isnan(x).any()})  # noqa: B905
        for time, point, rows in zip(times, points, stated.swapaxes(0, 1), strict=True)
    ]
    path = oracle.generate_trajectory(waypoints, 7, idx_minimized_orders=4, num_continuous_orders=4)
    return oracle.compute_trajectory_derivatives(path, samples, 4)


@pytest.mark.parametrize("chance", [0.0, 0.3])
def test_it_agrees_with_an_independent_solver(rng, chance):
    for _ in range(5):
        points, times = problem(rng, 9)
        stated = np.where(rng.random((3, 9, 1)) < chance, rng.normal(size=(3, 9, 3)), np.nan)
        stated[:2, [0, -1]] = np.nan_to_num(stated[:2, [0, -1]])  # it leaves only the jerk free
        rates = dict(zip(("velocities", "accelerations", "jerks"), stated, strict=True))
        path, samples = (
            minimum_snap(points, times, free_ends=True, **rates),
            np.linspace(0, times[-1]),
        )
        ours = [path(samples, order) for order in range(4)]
        np.testing.assert_allclose(ours, theirs(points, times, stated, samples), atol=1e-6)


def test_a_timed_mission_agrees_with_it_too(rng):
    points, times = problem(rng)
    stated, samples = np.full((3, 6, 3), np.nan), np.linspace(0, 3 * times[-1])
    stated[:, [0, -1]] = 0.0
    waypoints = [{"position": list(p), "time": 3 * t} for p, t in zip(points, times, strict=True)]
    rows = planned(waypoints=waypoints).sample(samples)
    expected = theirs(points, 3 * times, stated, samples)[:2]
    np.testing.assert_allclose([rows[:, :3], rows[:, 7:10]], expected, atol=1e-6)


@pytest.mark.parametrize("order", [2, 3, 4])
def test_open_and_closed_paths_are_scipys_interpolating_splines(rng, order):
    points, times = problem(rng, 9)
    samples, rest = np.linspace(0, times[-1], 200), [(k, np.zeros(3)) for k in range(1, order)]
    expected = make_interp_spline(times, points, 2 * order - 1, bc_type=(rest, rest))
    path = minimum_snap(points, times + 50, order=order)
    np.testing.assert_allclose(path(samples + 50), expected(samples), atol=1e-9)
    points[-1] = points[0]
    expected = make_interp_spline(times, points, 2 * order - 1, bc_type="periodic")
    path = minimum_snap(points[:-1], times, closed=True, order=order)
    np.testing.assert_allclose(path(3 * samples), expected(3 * samples), atol=1e-8)


def test_a_millisecond_beside_minutes_far_from_the_origin_keeps_its_precision(rng):
    times = np.cumsum([0, *10 ** rng.uniform(-3, 2.5, 30)])
    cubic = np.polynomial.Polynomial([0.0, 1.0, -1e-3, 1e-6])
    rates = np.full((2, len(times), 1), np.nan)
    rates[:, [0, -1], 0] = [cubic.deriv(order)(times[[0, -1]]) for order in (1, 2)]
    given = {"velocities": rates[0], "accelerations": rates[1], "free_ends": True}
    path, samples = minimum_snap(cubic(times)[:, None], times, **given), np.linspace(0, times[-1])
    np.testing.assert_allclose(
        path(samples)[:, 0], cubic(samples), atol=0.02, rtol=0
    )  # from rounding
    far = 5e6 + cubic(times)[:, None]
    np.testing.assert_allclose(minimum_snap(far, times, **given)(times), far, atol=1e-6, rtol=0)


@pytest.mark.parametrize("closed", [False, True])
def test_time_is_allocated_as_a_search_without_gradients_would(rng, closed):
    points, _ = problem(rng, 4)

    def log_cost(logs):
        durations = np.exp([0, *logs])
        times = np.cumsum([0, *durations]) * 10 / durations.sum()
        return np.log(snap_cost(minimum_snap(points, times, closed=closed)))

    best = minimize(log_cost, np.zeros(2 + closed), method="Nelder-Mead", tol=1e-6)
    path = minimum_snap(points, 10.0, closed=closed)
    assert np.log(snap_cost(path)) == pytest.approx(best.fun, abs=1e-5)
    assert minimum_snap(points, [0, None, 7, 10]).x[2:].tolist() == [7, 10]


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("axes", [2, 3])
def test_corridors_hold_between_any_samples(rng, axes, closed):
    points = rng.uniform(0, 3, (8, axes))
    radii = np.where(
        rng.random(7 + closed) < 0.7, 10 ** rng.uniform(-2.5, -0.5, 7 + closed), np.nan
    )
    path = minimum_snap(points, 20.0, corridor=radii, closed=closed)
    ends = path(path.x)
    np.testing.assert_allclose(ends[:8], points, atol=1e-9)
    for index in np.flatnonzero(radii > 0):
        inside = path(np.linspace(*path.x[index : index + 2], 2000))
        chord = np.diff(ends[index : index + 2], axis=0)[0]
        longer = (
            ends[index : index + 2]
            + np.outer([-1, 1], chord / np.linalg.norm(chord)) * radii[index]
        )
        assert distance_to_segment(inside, *longer).max() <= radii[index] + 1e-7
    for order in range(4):
        joints = path.x[1 : 8 if closed else 7]
        np.testing.assert_allclose(
            path(joints - 1e-9, order), path(joints + 1e-9, order), atol=1e-6
        )
    assert np.abs(path(path.x[1:-1], 1)).max(axis=1).min() > 1e-5  # it bent, and did not stop


def test_a_bent_path_costs_little_more_than_the_optimum_of_a_general_solver():
    points, times = np.array([[0.0], [1.0], [0.9], [0.0]]), np.array([0.0, 1.0, 2.5, 3.5])
    samples = np.linspace(0, 3.5, 141)

    def path_of(free):
        knots = [[0, 0, 0, 0], [1, *free[:3]], [0.9, *free[3:]], [0, 0, 0, 0]]
        return BPoly.from_derivatives(times, np.array(knots)[..., None])

    best = minimize(
        lambda free: snap_cost(path_of(free)) / 1e4,
        np.zeros(6),
        method="SLSQP",
        constraints={"type": "ineq", "fun": lambda free: 1.2 - path_of(free)(samples)[:, 0]},
    )
    assert minimum_snap(points, times)(samples).max() > 2
    path = minimum_snap(points, times, bounds=[[-1], [1.2]])
    assert path(samples).max() <= 1.2
    assert best.fun <= snap_cost(path) / 1e4 < 1.05 * best.fun


def test_the_gradient_through_the_spline_is_its_derivative(rng):
    conditions = np.where(rng.random((7, 4, 3)) < 0.3, rng.normal(size=(7, 4, 3)), np.nan)
    conditions[[0, -1]] = 0.5
    spline, durations = Spline(conditions), rng.uniform(1, 2, 6)
    pieces, pull_back = spline.solve(durations)
    weights = rng.normal(size=pieces.shape)
    nudged = [spline.solve(durations * np.exp(step))[0] for step in 1e-7 * np.eye(6)]
    expected = 1e7 * np.sum((nudged - pieces) * weights, axis=(1, 2, 3))
    np.testing.assert_allclose(pull_back(weights)[0], expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("points", "times", "options", "cause"),
    [
        ([[0, 0]], 1, {}, "two or more"),
        ([[0], [np.nan]], 1, {}, "finite"),
        ([[0], [1], [2]], [0, 2, 1], {}, "must increase"),
        ([[0], [1], [2]], [0, 1], {}, r"shape \(3,\)"),
        ([[0], [1]], 1, {"bounds": [[0], [0.5]]}, "point 2 is outside"),
        ([[0], [1]], 1, {"free_ends": True}, "4 or more conditions"),
        ([[0], [1]], 1, {"bounds": [[0], [1]], "velocities": [[-1], [0]]}, "segment 1 cannot"),
        (np.zeros((MAX_POINTS + 1, 1)), 1, {}, "over the limit"),
    ],
)
def test_bad_problems_get_a_message(points, times, options, cause):
    with pytest.raises(SymtrackError, match=cause):
        minimum_snap(points, times, **options)
