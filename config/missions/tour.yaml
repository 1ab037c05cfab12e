# A climbing loop through five gates, turning as it goes.
waypoints:
  - [0, 0, 1]
  - {position: [1.5, 0, 1.2], yaw: 0.8}
  - {position: [2, 1.5, 1.8], yaw: 1.57}
  - {position: [0.5, 2.2, 2.2], yaw: 3.14}
  - [-1, 1.2, 1.6]
  - {position: [0, 0, 1], yaw: -1.57}
max_speed: 2.0
