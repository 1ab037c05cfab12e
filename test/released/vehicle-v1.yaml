# Bitcraze Crazyflie 2, with the parameters of RotorPy 3.0 (MIT licence, Spencer Folk).
kind: multirotor
name: crazyflie
mass: 0.03                            # kg
inertia: [1.43e-5, 1.43e-5, 2.89e-5]  # kg m², the diagonal or a 3×3 matrix
rotors:                               # four or more, in command order; spin as seen from above
  - {position: [0.0304, 0.0304, 0], spin: cw}
  - {position: [0.0304, -0.0304, 0], spin: ccw}
  - {position: [-0.0304, -0.0304, 0], spin: cw}
  - {position: [-0.0304, 0.0304, 0], spin: ccw}
max_thrust: 0.14375                   # N per rotor
torque_per_thrust: 0.0339             # m
motor_time_constant: 0.072            # s, acting on rotor speed
drag: [0.00733, 0.00733, 0.0054]      # N per m/s along the body axes
delay: 0.02                           # s from measurement to actuation
control_rate: 100                     # Hz
