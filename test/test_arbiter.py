"""The arbiter alone: which of the two laws' commands is sent."""

import math

import pytest
from rigs import policy

from symtrack_ros.safety.arbiter import Arbiter

INFO = policy("crazyflie-rates").info
WEIGHT = INFO.vehicle.weight
GEOMETRIC, NEAR = [WEIGHT, 0.0, 0.0, 0.0], [1.1 * WEIGHT, 0.4, -0.2, 0.0]


@pytest.fixture
def arbiter():
    """One that has handed the vehicle to the policy."""
    arbiter = Arbiter(INFO)
    for _ in range(101):
        arbiter.choose(GEOMETRIC, GEOMETRIC)
    return arbiter


def steps_until_it_fails(arbiter, answers):
    for step in range(1, 301):
        arbiter.choose(GEOMETRIC, answers[step % len(answers)])
        if arbiter.failure:
            return step
    return math.inf


def test_the_policy_blends_in_evenly_over_a_second():
    arbiter = Arbiter(INFO)
    rolls = [arbiter.choose(GEOMETRIC, NEAR)[1] for _ in range(150)]
    assert rolls == pytest.approx([0.4 * min(step / 100, 1) for step in range(1, 151)])
    assert arbiter.choose(GEOMETRIC, NEAR) == pytest.approx(NEAR)


@pytest.mark.parametrize("answer", [None, [WEIGHT, 7.0, 0.0, 0.0], [0.0, 0.0, 0.0, 0.0]])
def test_one_late_or_wild_command_is_replaced_and_forgiven(arbiter, answer):
    assert arbiter.choose(GEOMETRIC, answer) == GEOMETRIC
    assert (arbiter.choose(GEOMETRIC, NEAR), arbiter.failure) == (pytest.approx(NEAR), "")


@pytest.mark.parametrize(
    "answer", [[math.nan, 0, 0, 0], [WEIGHT, math.inf, 0, 0], [-0.1, 0, 0, 0], [WEIGHT, 0, 0]]
)
def test_an_impossible_command_puts_the_policy_out_for_good(arbiter, answer):
    assert arbiter.choose(GEOMETRIC, answer) == GEOMETRIC
    arbiter.begin()
    assert arbiter.choose(GEOMETRIC, NEAR) == GEOMETRIC
    assert ("out of range" in arbiter.failure, arbiter.share) == (True, 0)


@pytest.mark.parametrize(
    ("answers", "cause"),
    [
        ([None], "late or silent"),
        ([[WEIGHT, 1.8, 0, 0]], "disagrees"),
        ([[1.45 * WEIGHT, 0, 0, 0]], "disagrees"),
        ([[WEIGHT, 4, 0, 0], [WEIGHT, -4, 0, 0]], "disagrees"),
    ],
)
def test_a_lasting_failure_puts_it_out_in_about_a_third_of_a_second(arbiter, answers, cause):
    assert 20 < steps_until_it_fails(arbiter, answers) < 35
    assert cause in arbiter.failure


@pytest.mark.parametrize("answers", [[NEAR, None], [[WEIGHT, 1.5, 0, 0], [WEIGHT, -1.5, 0, 0]]])
def test_a_busy_computer_and_noise_do_not_put_it_out(arbiter, answers):
    assert steps_until_it_fails(arbiter, answers) == math.inf


def test_a_torque_that_its_new_estimator_has_yet_to_find_does_not_put_it_out():
    arbiter, trimmed = Arbiter(INFO), [WEIGHT, 0.0, 1.8, 0.0]
    for step in range(200):
        arbiter.choose(trimmed, [WEIGHT, 0.0, min(0.02 * step, 1.8), 0.0])
    assert (arbiter.failure, arbiter.share) == ("", 1.0)


def test_a_free_flyers_laws_may_differ_widely():
    info = policy("astrobee").info
    arbiter, push = Arbiter(info), info.vehicle.action_range()[1].tolist()
    commands = [arbiter.choose([0.0] * 6, push) for _ in range(300)]
    assert (commands[-1], arbiter.failure) == (pytest.approx(push), "")
