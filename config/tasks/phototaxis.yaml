description: Drive to a lamp of any brightness, with a real robot's errors.
arena:
  enclosure: [5, 5]
  lamps:
    - {position: [0, 0], above_walls: true}
start: {distance: [0.5, 4.5], bearing: [15, 75], heading: [0, 360]}
time_limit: 180
errors: {light_bearing: 23}  # covers the evenly spaced light sensors of ARGoS
coupling:
  inputs:
    # Relative to the brightest sensor, so that they hold under another lamp.
    lamp_front_right: {sense: light, sensors: [1], above: 0.8, relative: true}
    lamp_back_right: {sense: light, sensors: [2, 3], above: 0.5, relative: true}
    lamp_back_left: {sense: light, sensors: [4, 5], above: 0.5, relative: true}
    lamp_front_left: {sense: light, sensors: [6], above: 0.8, relative: true}
    wall_right: {sense: proximity, sensors: [0, 1], below: 0.05}
    wall_left: {sense: proximity, sensors: [6, 7], below: 0.05}
  outputs:
    left: {wheel: left, speeds: [0, 0.05]}
    right: {wheel: right, speeds: [0, 0.05]}
objective:
  reach: {point: [0, 0], within: 0.25}
  no_contact: {weight: 0.1}
success: {terms: [reach, no_contact]}
network: {nodes: 12, bias: chaotic}
auto: {margin: 1.5}
