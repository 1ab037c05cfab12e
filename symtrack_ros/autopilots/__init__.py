"""Each autopilot's frames, units, signs, thrust curve and settings, and nothing of ROS."""
