# NASA's Astrobee. Mass, inertia, rate and the limits of its "nominal" flight mode are from
# github.com/nasa/astrobee (astrobee/config). Force and torque are second-hand figures for top
# impeller speed, and the delay is an assumption of one period: check them against your robot.
kind: free_flyer
name: astrobee
mass: 9.583788668                                # kg
inertia: [0.153427995, 0.14271405, 0.162302759]  # kg m²
max_force: [0.849, 0.406, 0.486]                 # N, either way along each body axis
max_torque: [0.0849, 0.0406, 0.0486]             # N m
max_speed: 0.2                                   # m/s; these four bound plans
max_acceleration: 0.0175                         # m/s²
max_rate: 0.1745                                 # rad/s
max_angular_acceleration: 0.1745                 # rad/s²
delay: 0.016                                     # s
control_rate: 62.5                               # Hz
