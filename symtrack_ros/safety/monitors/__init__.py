"""One small class for each fault. `symtrack_ros.safety.rules` ranks them."""
