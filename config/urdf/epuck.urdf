<?xml version="1.0"?>
<!-- The e-puck, for PyBullet and rviz. base_link is on the floor, midway between the wheels. -->
<robot name="epuck">
  <material name="body"><color rgba="0.2 0.6 0.35 1"/></material>
  <material name="tyre"><color rgba="0.1 0.1 0.1 1"/></material>
  <material name="nose"><color rgba="0.95 0.95 0.95 1"/></material>

  <link name="base_link">
    <inertial>
      <origin xyz="0 0 0.015"/>
      <mass value="0.13"/>
      <inertia ixx="7e-5" iyy="7e-5" izz="9e-5" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.025"/>
      <geometry><cylinder radius="0.037" length="0.045"/></geometry>
      <material name="body"/>
    </visual>
    <visual>
      <origin xyz="0.022 0 0.049"/>
      <geometry><box size="0.024 0.008 0.003"/></geometry>
      <material name="nose"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.025"/>
      <geometry><cylinder radius="0.037" length="0.045"/></geometry>
    </collision>
  </link>

  <!-- The wheel inertia is above the true 2e-6 for solver accuracy; 5e-5 would saturate the motors. -->
  <!-- The tyres collide as thin discs: a wide one pivots on either edge, and the heading drifts. -->
  <link name="left_wheel">
    <inertial>
      <mass value="0.01"/>
      <inertia ixx="2.6e-6" iyy="5e-6" izz="2.6e-6" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.0205" length="0.004"/></geometry>
      <material name="tyre"/>
    </visual>
    <collision>
      <origin rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.0205" length="0.0004"/></geometry>
    </collision>
  </link>
  <joint name="left_motor" type="continuous">
    <parent link="base_link"/>
    <child link="left_wheel"/>
    <origin xyz="0 0.0265 0.0205"/>
    <axis xyz="0 1 0"/>
  </joint>

  <link name="right_wheel">
    <inertial>
      <mass value="0.01"/>
      <inertia ixx="2.6e-6" iyy="5e-6" izz="2.6e-6" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.0205" length="0.004"/></geometry>
      <material name="tyre"/>
    </visual>
    <collision>
      <origin rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.0205" length="0.0004"/></geometry>
    </collision>
  </link>
  <joint name="right_motor" type="continuous">
    <parent link="base_link"/>
    <child link="right_wheel"/>
    <origin xyz="0 -0.0265 0.0205"/>
    <axis xyz="0 1 0"/>
  </joint>

  <!-- The casters must touch the floor: a gap of 1 mm lets the robot tip by 12 degrees. -->
  <link name="casters">
    <inertial>
      <mass value="0.001"/>
      <inertia ixx="1e-8" iyy="1e-8" izz="1e-8" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0.03 0 0"/>
      <geometry><sphere radius="0.005"/></geometry>
    </collision>
    <collision>
      <origin xyz="-0.03 0 0"/>
      <geometry><sphere radius="0.005"/></geometry>
    </collision>
  </link>
  <joint name="caster_mount" type="fixed">
    <parent link="base_link"/>
    <child link="casters"/>
    <origin xyz="0 0 0.005"/>
  </joint>
</robot>
