# NanoBench (github.com/syediu/nanobench-iros2026): Crazyflie 2.1 flights under Vicon.
# t, the quaternion and the velocity have our names already.
columns:
  x: px
  y: py
  z: pz
  wx: imu_gyro_x
  wy: imu_gyro_y
  wz: imu_gyro_z
  ref_x: sp_ctrltarget_x
  ref_y: sp_ctrltarget_y
  ref_z: sp_ctrltarget_z
  ref_yaw_deg: sp_ctrltarget_yaw
  # In the order of the rotors in the shipped crazyflie; the firmware's M1 is front right.
  u1: motor_motor_m4
  u2: motor_motor_m1
  u3: motor_motor_m2
  u4: motor_motor_m3
full_signal: 65535
