# Parameters for running the planner and the controller by hand:
#   ros2 run symtrack_ros symtrack_controller --ros-args --params-file nodes.yaml
# Neither starts by itself: activate the controller, then call the planner's ~/start.
/**/controller:
  ros__parameters:
    policy: crazyflie
/**/planner:
  ros__parameters:
    policy: crazyflie
    mission: hover
