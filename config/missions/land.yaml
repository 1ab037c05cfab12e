# Straight down from where the vehicle is, to z = 0.
land: true
