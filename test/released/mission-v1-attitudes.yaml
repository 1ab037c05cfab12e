# For a free flyer: round a module, turning to face its walls, floor and ceiling.
waypoints:
  - [0, 0, 1]
  - {position: [0.8, 0.2, 1.1], yaw: 1.57}
  - {position: [1.4, 0, 0.8], yaw: 1.57, pitch: 1.57}
  - {position: [1.0, -0.4, 1.2], roll: 1.57, yaw: -0.5}
  - {position: [0.3, -0.2, 1.4], attitude: [1, 0, 0, 0]}
  - {position: [0, 0, 1], roll: 1.0, pitch: -0.8}
