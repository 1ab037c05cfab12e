waypoints:
  - {position: [0, 0, 1], time: 0}
  - {position: [0.05, 0, 1], time: 1}
