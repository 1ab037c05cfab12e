waypoints:
  - [0, 0, 1]
