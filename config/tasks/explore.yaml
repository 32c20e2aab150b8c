description: Cover half of a 1.2 x 0.8 m table with obstacles on it, touching nothing.
arena:
  enclosure: [1.2, 0.8]
  gap: 0.16
  obstacles:
    - {centre: [[0.2, 1.0], [0.2, 0.6]], radius: [0.05, 0.08]}
    - {centre: [[0.2, 1.0], [0.2, 0.6]], size: [0.16, 0.12], angle: [0, 180]}
start: {x: [0, 1.2], y: [0, 0.8], heading: [0, 360], gap: 0.04}
time_limit: 400
coupling:
  inputs:
    front_right: {sense: proximity, sensors: [0, 1], below: 0.05}
    front_left: {sense: proximity, sensors: [6, 7], below: 0.05}
    side_right: {sense: proximity, sensors: [2], below: 0.03}
    side_left: {sense: proximity, sensors: [5], below: 0.03}
  outputs:  # with reverse, so that it can turn on the spot
    left: {wheel: left, speeds: [-0.05, 0.05]}
    right: {wheel: right, speeds: [-0.05, 0.05]}
objective:
  area: {square_metres: 0.48, cell: 0.1}  # 48 cells; a lap along the walls has 36
  no_contact: {weight: 0.2}
success: {terms: [area, no_contact]}
