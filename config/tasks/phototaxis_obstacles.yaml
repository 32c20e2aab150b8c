description: Reach a lamp past obstacles that shade it, on a 1.5 x 1 m table.
arena:
  enclosure: [1.5, 1]
  gap: 0.16
  obstacles: [{count: 3, centre: [[0.5, 0.95], [0, 1]], radius: [0.06, 0.07]}]
  zones:
    lamp: {centre: [[1.2, 1.3], [0.25, 0.75]], radius: 0.1}
  lamps:
    - {position: lamp, power: 0.2}
start: {x: [0.1, 0.3], y: [0.1, 0.9], heading: [0, 360]}
time_limit: 120
coupling:
  inputs:
    lamp_right: {sense: light, sensors: [2, 3], above: 0.3, relative: true}
    lamp_left: {sense: light, sensors: [4, 5], above: 0.3, relative: true}
    wall_right: {sense: proximity, sensors: [0, 1], below: 0.05}
    wall_left: {sense: proximity, sensors: [6, 7], below: 0.05}
  outputs:
    left: {wheel: left, speeds: [-0.05, 0.05]}
    right: {wheel: right, speeds: [-0.05, 0.05]}
objective:
  reach: {point: lamp, within: 0.1}
  no_contact: {weight: 0.2}
success: {terms: [reach, no_contact]}
