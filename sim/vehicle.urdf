<?xml version="1.0"?>
<!-- A template, filled from the vehicle file. The link's origin is the centre of mass. -->
<robot name="vehicle">
  <link name="base_link">
    <inertial>
      <mass value="$mass"/>
      <origin rpy="$roll $pitch $yaw"/>
      <inertia ixx="$ixx" ixy="0" ixz="0" iyy="$iyy" iyz="0" izz="$izz"/>
    </inertial>
    <collision>
      <geometry>$outline</geometry>
    </collision>
    <visual>
      <geometry>$hull</geometry>
      <material name="frame"><color rgba="0.2 0.2 0.25 1"/></material>
    </visual>
$rotors
  </link>
</robot>
