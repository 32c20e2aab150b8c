# epuck_ros2_driver on a Pi-puck. Its light topics carry raw counts, which fall with light.
dark: 4095
bright: 0
light_baseline: auto  # the driver subtracts none
# Counts 1023 to 1. The driver publishes ground topics even without the module.
ground_limits: [-0.00054, 0.02284]
bool_leds: [0, 2, 4, 6]
axle: 0.05685
speed_gain: 1.082  # the driver counts 0.0068 rad for a motor step of 0.00628
