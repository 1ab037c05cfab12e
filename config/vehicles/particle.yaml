# The tracking paper's point mass.
kind: particle
name: particle
mass: 1.0         # kg
max_force: 1.0    # N, either way along each world axis
delay: 0.0        # s
control_rate: 20  # Hz
