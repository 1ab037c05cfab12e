# A whole flight inside a room, from the ground and back.
geofence: {min: [-2, -2, 0], max: [2, 2, 2]}
steps:
  - takeoff: 1.0
  - hold: 1
  - figure_eight: {period: 5.5}
  - waypoints: [[0, 0, 1], [1.5, 0, 1.5], [1.5, 1.5, 1], [0, 1.5, 1.5]]
    closed: true
    corridor: 0.2
  - land
