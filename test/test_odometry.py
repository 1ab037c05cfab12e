"""The odometry filter and the checks by hand, without a vehicle."""

import itertools
import math

import numpy as np
import pytest

from symtrack_ros.autopilots.link import Finding, Sample
from symtrack_ros.geometry import UP, ZERO, Quaternion, Vec3
from symtrack_ros.safety.cadence import Cadence
from symtrack_ros.safety.hand_checks import MOVES, hand_checks
from symtrack_ros.safety.odometry import OdometryFilter
from symtrack_ros.vehicles.state import REST, State


def swaying(time):
    turn = Quaternion.exp(UP * (2.0 + 0.3 * math.sin(time)))
    position, velocity = Vec3(math.sin(2 * time), 0.0, 1.0), Vec3(2 * math.cos(2 * time), 0.0, 0.0)
    return State(position, turn, velocity, UP * (0.3 * math.cos(time)))


@pytest.mark.parametrize("twist", ["body", "world", "none"])
@pytest.mark.parametrize("rate", [30, 100, 240, 500])
def test_any_rate_and_convention_gives_even_steps_and_the_true_state(rng, rate, twist):
    odometer, cadence, steps = OdometryFilter(False), Cadence(0.01), []
    times = np.arange(0, 3, 1 / rate)
    arrivals = sorted(zip(times + rng.uniform(0, 0.004, len(times)), times, strict=True))
    for now in np.arange(0, 3, 1e-3).tolist():
        while arrivals and arrivals[0][0] <= now:
            state = swaying(time := float(arrivals.pop(0)[1]))
            state = state._replace(velocity=state.body_velocity()) if twist == "body" else state
            odometer.add(Sample.of(1e4 + time, state.columns(), twist, True), now, True)
        if (time := cadence.step(now, odometer)) and now > 1:
            steps.append(time)
            got, true = odometer.state_at(time), swaying(time)
            assert math.dist(got.position, true.position) < 0.006
            assert math.dist(got.velocity, true.velocity) < 0.2
            assert math.dist(got.rate, true.rate) < 0.05
    assert np.diff(steps) == pytest.approx(0.01, abs=6e-4)
    assert not any([odometer.velocity.wrong, odometer.rate.wrong, odometer.jump])


@pytest.mark.parametrize(("mounting", "failed"), [(0.0, []), (90.0, ["forward", "left"])])
def test_the_checks_by_hand_find_a_body_that_is_defined_sideways(mounting, failed):
    """A person makes each move that they are prompted to."""
    odometer, link = OdometryFilter(False), type("Link", (), {"own": None})()
    state, moves, now, twist, until = REST, iter(MOVES), 0.0, (ZERO, ZERO), 0.0
    turned, findings = Quaternion.exp(UP * math.radians(mounting)), []
    checks = hand_checks(link, odometer, lambda: now)
    for event in itertools.chain([None], checks):
        if isinstance(event, str):
            move = next(moves)
            axis = Vec3(*(0.5 * (index == move.axis) for index in range(3)))
            twist, until = (
                (ZERO, axis * 1.2) if move.turning else (state.attitude.matrix() @ axis, ZERO),
                now + 1,
            )
        elif isinstance(event, Finding):
            findings.append(event)
        now += 0.01
        state = state._replace(
            velocity=twist[0] * (now < until), rate=twist[1] * (now < until)
        ).coasted(0.01)
        link.own = Sample(now, *state)
        odometer.add(Sample(now, state.position, state.attitude * turned), now, False)
    assert len(findings) == 11
    assert [each.name for each in findings if not each.passed][:2] == failed
