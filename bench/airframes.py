"""The default recipe on random airframes from 30 g to 2 kg, none of them used in tuning it."""

import numpy as np

from bench import exam, flights
from bench.common import Rows, exam_path, train
from symtrack_ros.control.policy import load_policy
from symtrack_ros.control.tracker import Tracker
from symtrack_ros.vehicles.base import GRAVITY
from symtrack_ros.vehicles.multirotor import Multirotor

SEED = 2028
MASSES_AND_ROTORS = [
    (0.03, 4),
    (0.08, 6),
    (0.15, 4),
    (0.4, 8),
    (0.7, 4),
    (1.1, 6),
    (2.0, 4),
    (2.0, 8),
]


def draw(rng: np.random.Generator, mass: float, count: int) -> Multirotor:
    arm = 0.18 * mass**0.42 * rng.uniform(0.8, 1.3)
    angles = -2 * np.pi * (np.arange(count) - 0.5) / count
    stretch = rng.uniform(0.85, 1.15) if count == 4 else 1.0
    roll = mass * arm**2 * rng.uniform(0.16, 0.3)
    rotors = [
        {
            "position": [stretch * arm * np.cos(angle), arm * np.sin(angle), 0],
            "spin": ["cw", "ccw"][i % 2],
        }
        for i, angle in enumerate(angles)
    ]
    return Multirotor(
        kind="multirotor",
        name=f"{1e3 * mass:.0f}g-{count}",
        mass=mass,
        inertia=[roll, roll * stretch**2, 0.9 * roll * (1 + stretch**2)],
        rotors=rotors,
        max_thrust=mass * GRAVITY / count * rng.uniform(2.0, 4.0),
        torque_per_thrust=arm * rng.uniform(0.07, 0.2),
        motor_time_constant=rng.uniform(0.015, 0.075),
        drag=(mass * rng.uniform(0.15, 0.45) * np.array([1, 1, rng.uniform(0.7, 1.8)])).tolist(),
        delay=0.02,
        control_rate=100,
    )


def rotorpy_parameters(vehicle: Multirotor) -> dict:
    """With parasitic drag and translational lift, which the vehicle file does not mention."""
    speed, mass = 1000.0, vehicle.mass  # rad/s at hover
    k_eta = vehicle.weight / 4 / speed**2
    return {
        "mass": mass,
        **{
            f"I{a}{b}": vehicle.inertia[i][j]
            for i, a in enumerate("xyz")
            for j, b in enumerate("xyz")
        },
        "num_rotors": 4,
        "rotor_pos": dict(enumerate(np.array(rotor.position) for rotor in vehicle.rotors)),
        "rotor_directions": np.sign(vehicle.allocation()[3]),
        **{"c_Dx": 0.01 * mass, "c_Dy": 0.01 * mass, "c_Dz": 0.02 * mass, "k_h": 0.004 * mass},
        **{"k_eta": k_eta, "k_m": k_eta * vehicle.torque_per_thrust},
        **{"k_d": vehicle.drag[0] / 4 / speed, "k_z": vehicle.drag[2] / 4 / speed},
        "tau_m": vehicle.motor_time_constant,
        "rotor_speed_min": 0,
        "rotor_speed_max": np.sqrt(vehicle.max_thrust / k_eta),
    }


def run() -> Rows:
    rng, rows = np.random.default_rng(SEED), []
    for mass, count in MASSES_AND_ROTORS:
        vehicle = draw(rng, mass, count)
        cases = flights.cases(vehicle, SEED, 6)
        row = {"airframe": vehicle.name, "lag ms": round(1e3 * vehicle.motor_time_constant)}
        for action in "rotors", "rates":
            policy = load_policy(train(vehicle, f"{vehicle.name}-{action}", "--action", action))
            tracker, row["group"] = Tracker(policy), policy.info.symmetry_order
            errors = [
                flights.fly(c, flights.tracking(tracker, c.rows), action).position for c in cases
            ]
            row[f"PyBullet {action} mm"] = 1e3 * float(np.mean(errors))
            if action == "rotors" and count == 4 and exam_path().exists():
                result = exam.sit(rotorpy_parameters(vehicle), "network", policy.path)
                row |= {
                    f"exam {key}": result[key] for key in ("rmse mm", "lost", "yaw rad", "chatter")
                }
        rows.append(row)
    return rows
