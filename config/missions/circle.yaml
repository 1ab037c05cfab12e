# 2 m across, nose first.
circle: {center: [0, 0, 1], radius: 1.0, period: 6, laps: 2, facing: forward}
