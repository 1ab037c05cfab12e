"""Starting gains from linear theory, so that training begins with a vehicle that flies."""

import numpy as np

from symtrack_ros.control.estimator import EstimatorGains, Gain
from symtrack_ros.control.geometric import Axes, Efforts, GeometricGains
from symtrack_ros.geometry import Floats
from symtrack_ros.vehicles.actions import ACTIONS, MAX_RATE
from symtrack_ros.vehicles.base import GRAVITY
from symtrack_ros.vehicles.multirotor import Multirotor
from symtrack_ros.vehicles.plant import TYPICAL_NOISE
from symtrack_ros.vehicles.rotors import Model


def _kalman(period: float, drift: list[float], noise: list[float]) -> Floats:
    """Steady-state gains (states, 2) of a chain of integrators whose first two are measured."""
    size = len(drift)
    transition = np.eye(size) + period * np.eye(size, k=1)
    covariance = process = np.diag(np.square(drift)) * period
    for _ in range(300):
        gain = covariance[:, :2] @ np.linalg.inv(covariance[:2, :2] + np.diag(np.square(noise)))
        covariance = transition @ (covariance - gain @ covariance[:2]) @ transition.T + process
    return np.asarray(gain)


def estimator_gains(vehicle: Multirotor) -> EstimatorGains:
    position, attitude, velocity, rate = (level.x for level in TYPICAL_NOISE)
    linear = _kalman(vehicle.period, [1e-3, 0.02, 0.5, 2.0], [position, velocity])
    angular = _kalman(vehicle.period, [1e-3, 0.1, 5.0], [attitude, rate])
    # Wind shows only through drag: a vehicle without any gets no wind estimate.
    drag = vehicle.drag[0] / vehicle.mass
    share = np.array([drag / (drag**2 + 0.02), 1 / GRAVITY]) * 0.15
    rows = [Gain(*np.repeat(row, 2).tolist()) for row in (*linear, *angular)]
    lasting = Gain(*np.outer(linear[2], share).ravel().tolist())
    return EstimatorGains._make([*rows[:4], lasting, *rows[4:], (1.0, 2.0, 2.0)])


def geometric_gains(vehicle: Multirotor) -> GeometricGains:
    """A cascade whose loops are each slower than the lag inside them."""
    rotor_lag = min(vehicle.motor_time_constant, 0.03)
    boost = max(vehicle.motor_time_constant / 0.03, 1.0)  # shortens the rotors' lag to that
    rate = 0.7 / (rotor_lag + vehicle.delay + vehicle.period + 0.01)
    lead = vehicle.motor_time_constant + boost * vehicle.delay + vehicle.period
    return GeometricGains(
        position=Axes(rate**2 / 20, boost * rate**2 / 5),
        velocity=Axes(rate / 3.5, boost * rate * 0.7),
        attitude=Axes(boost * rate**2 / 1.8, boost * rate**2 / 8),
        rate=Axes(boost * rate, boost * rate / 2),
        acceleration_bound=8.0,
        attitude_bound=0.5,
        disturbance_lead=Axes(0.1, 0.03),
        reference_lead=Axes(lead, lead),
        thrust_lead=lead,
        rotors=Efforts(*[boost - 0.9] * 3),
        in_transit=Efforts(0.3, 0.3, 0.3),
        smoothing=Efforts(0.2, 0.2, 0.2),
    )


def behind_rate_loop(vehicle: Multirotor, gains: GeometricGains) -> GeometricGains:
    """Return gains that act through an autopilot's rate loop as `gains` do on the rotors."""
    roll_and_yaw = [0, 2]
    rate_gain = np.array(Model.of(vehicle).rate_gain)[roll_and_yaw]  # 1/s
    # A command builds on the rate that was measured a delay earlier. The rate loop opposes any
    # change since then, so the body seems to have this many times its inertia.
    sluggishness = Axes(*(1.0 + rate_gain * (vehicle.delay + vehicle.period)).tolist())
    # The rotors' state is fed back in units of effort, and the rate loop magnifies those.
    torque_units = np.array(ACTIONS["rotors"].units(vehicle)[1:])
    direct = (torque_units / np.diag(vehicle.inertia))[roll_and_yaw]  # rad/s² per unit of effort
    tilt, yaw = np.minimum(direct / (MAX_RATE * rate_gain), 1.0).tolist()

    def stiffened(axes: Axes) -> Axes:
        return Axes(axes.xy * sluggishness.xy, axes.z * sluggishness.z)

    return gains._replace(
        attitude=stiffened(gains.attitude),
        rate=stiffened(gains.rate),
        rotors=gains.rotors._replace(tilt=gains.rotors.tilt * tilt, yaw=gains.rotors.yaw * yaw),
    )
