# A knot in three dimensions.
lissajous:
  center: [0, 0, 1.2]
  amplitude: [1.0, 1.0, 0.3]
  cycles: [2, 3, 1]
  period: 14
