"""The supervisor and its checks. They take the time as an argument, and know no ROS."""
