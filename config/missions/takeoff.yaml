# Straight up from where the vehicle is.
takeoff: 1.0
