# AscTec Hummingbird, with the parameters of RotorPy 3.0 (MIT licence, Spencer Folk).
# RotorPy's drag acts at each rotor and grows with its speed; these are the sums at hover.
kind: multirotor
name: hummingbird
mass: 0.5                                 # kg
inertia: [3.65e-3, 3.68e-3, 7.03e-3]      # kg m²
rotors:
  - {position: [0.1202, 0.1202, 0], spin: cw}
  - {position: [0.1202, -0.1202, 0], spin: ccw}
  - {position: [-0.1202, -0.1202, 0], spin: cw}
  - {position: [-0.1202, 0.1202, 0], spin: ccw}
max_thrust: 12.5325                       # N per rotor
torque_per_thrust: 0.02442                # m
motor_time_constant: 0.005                # s
drag: [0.2233, 0.2233, 0.4354]            # N per m/s
quadratic_drag: [0.005, 0.005, 0.01]      # N per (m/s)²
angular_drag: [0.00629, 0.00629, 0.00645] # N m per rad/s
translational_lift: 0.01356               # N per (m/s)²
delay: 0.02                               # s
control_rate: 100                         # Hz
