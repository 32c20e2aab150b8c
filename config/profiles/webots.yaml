# webots_ros2_epuck on Jazzy and later. On Humble, add stamped:=false.
dark: 1.0
bright: 2.0
stamped: true
# On Lyrical the driver's launch file does not remap the second to the first.
velocity_topics: [cmd_vel, diffdrive_controller/cmd_vel]
axle: 0.05694  # 52 mm times the drive controller's separation multiplier
use_sim_time: true
simulated: true
