import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from symtrack_ros.geometry import IDENTITY, Mat3, Quaternion, Vec3
from symtrack_ros.geometry.layout import flatten, unflatten
from symtrack_ros.geometry.scalar import clip, sin_cos, sqrt
from symtrack_ros.geometry.straight_line import straight_line


def same_rotation(ours, theirs, tolerance=1e-12):
    assert (Rotation.from_quat(np.transpose(ours)).inv() * theirs).magnitude().max() < tolerance


@pytest.mark.parametrize("size", [0.0, 1e-7, 1.0, 3.1])
def test_rotations_agree_with_scipy(rng, size):
    a, b = (v * size / np.linalg.norm(v, axis=0) for v in rng.normal(size=(2, 3, 200)))
    p, q = Quaternion.exp(Vec3(*a)), Quaternion.exp(Vec3(*b))
    r, s = Rotation.from_rotvec(a.T), Rotation.from_rotvec(b.T)
    same_rotation(p * q.inverse(), r * s.inv())
    same_rotation(Quaternion.from_matrix(p.matrix()), r)
    np.testing.assert_allclose(p.log(), a, atol=1e-9)
    np.testing.assert_allclose(Quaternion(*-np.array(p)).log(), a, atol=1e-9)
    np.testing.assert_allclose(p.matrix() @ Vec3(*b), r.apply(b.T).T, atol=1e-12)
    np.testing.assert_allclose(p.matrix().project(Vec3(*b)), r.inv().apply(b.T).T, atol=1e-12)


@pytest.mark.parametrize("axis", [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.6, -0.8, 0]])
def test_half_turns_convert_from_matrices(axis):
    turn = Rotation.from_rotvec([np.pi * np.array(axis)])
    matrix = Mat3(*map(Vec3._make, turn.as_matrix()[0].T.tolist()))
    same_rotation(Quaternion.from_matrix(matrix), turn)


def test_turned_is_fifth_order():
    def error(angle):
        return angle - IDENTITY.turned(Vec3(angle, 0.0, 0.0)).log().x

    assert np.log2(error(0.2) / error(0.1)) == pytest.approx(5, abs=0.05)


def test_gradients_are_right_at_the_identity():
    jacobian = jax.jacobian(lambda v: Quaternion.exp(Vec3(*v)).log())(np.zeros(3))
    np.testing.assert_allclose(jacobian, np.eye(3), atol=1e-5)


def test_straight_line_code_matches_its_source(rng):
    def function(q, v):
        chain = v.x
        for _ in range(300):  # deeper than Python's parser nests
            chain = 0.5 * chain + v.y
        turned = q.normalized().matrix() @ v.cross(Vec3(0.0, 1.0, -2.0))
        rest = 1 / sqrt(v.dot(v)), clip(v.x, -0.3, v.y * v.y), 2 - sin_cos(-v.z)[1], v.z, 4.0, chain
        return turned, rest

    examples = IDENTITY, Vec3(1.0, 1.0, 1.0)
    traced = straight_line(function, *examples)
    for _ in range(50):
        arguments = [rng.normal(size=len(example)).tolist() for example in examples]
        expected = function(*map(unflatten, examples, arguments))
        np.testing.assert_allclose(flatten(traced(*arguments)), flatten(expected), rtol=1e-14)


def test_straight_line_refuses_a_branch():
    with pytest.raises(TypeError, match="branch"):
        straight_line(lambda v: (v.x if v.y > 0 else v.z,), Vec3(0.0, 0.0, 0.0))
