# For `symtrack identify`: small, quick swings along each axis and in yaw, then a figure-eight for drag.
# Each is as fast as these limits allow the vehicle, and they leave room for a file that is wrong.
geofence: {min: [-1, -0.6, 0], max: [1, 0.6, 1.5]}
feedback_margin: 0.5
max_tilt: 0.45
max_rate: 2.5
max_angular_acceleration: 16
max_speed: 1.5
max_acceleration: 3
steps:
  - lissajous: {amplitude: [0, 0, 0.025], cycles: [0, 0, 1], laps: 8, ramp: 1}
  - lissajous: {amplitude: [0.015, 0, 0], cycles: [1, 0, 0], laps: 8, ramp: 1.5}
  - lissajous: {amplitude: [0, 0.015, 0], cycles: [0, 1, 0], laps: 8, ramp: 1.5}
  - lissajous: {amplitude: [0, 0, 0.25], cycles: [0, 0, 1], yaw_amplitude: 0.5, laps: 3, ramp: 1.5}
  - figure_eight: {length: 1.8, width: 0.9, laps: 2, ramp: 2}
