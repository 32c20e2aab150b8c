# This project's sim_node and bridge_node. Copy the file to describe another driver.
dark: 0.0            # what ls0 to ls7 read in the dark
bright: 1.0          # and in the strongest light
# For raw counts: the 8 readings with the lamp off, or auto for each sensor's darkest so far.
light_baseline: none
ground_limits: [-1, 1]  # the ranges that gs0 to gs2 can report; any other is no reading
velocity_topics: [cmd_vel]  # each command is published on all of these
bool_leds: []        # the LEDs that take std_msgs/Bool, not Int32
stamped: false       # whether cmd_vel is a TwistStamped
axle: 0.053          # metres: the one with which the driver turns cmd_vel into wheel speeds
speed_gain: 1.0      # multiplies cmd_vel, for a driver whose wheels run slow
use_sim_time: false  # whether to tick on /clock
simulated: false     # true only for a simulator's driver: an unverified controller may then run
