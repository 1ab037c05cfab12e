# 2 m wide, at 5.5 s a lap.
lissajous:
  center: [0, 0, 1]
  amplitude: [1.0, 0.5, 0]
  cycles: [1, 2, 0]
  period: 5.5
  laps: 3
