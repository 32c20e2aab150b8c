description: Shuttle twice between two black bars in a corridor, and never pass either of them.
arena:
  enclosure: [1.8, 0.4]
  patches:
    - {centre: [0.4, 0.2], size: [0.1, 0.4], colour: black}
    - {centre: [1.4, 0.2], size: [0.1, 0.4], colour: black}
  zones:
    west: {centre: [0.47, 0.2], size: [0.2, 0.4]}
    east: {centre: [1.33, 0.2], size: [0.2, 0.4]}
    beyond_west: {centre: [0.15, 0.2], size: [0.3, 0.4]}
    beyond_east: {centre: [1.65, 0.2], size: [0.3, 0.4]}
start: {x: [0.7, 1.0], y: [0.15, 0.25], heading: [-20, 20]}
time_limit: 200
objective:
  visit: {zones: [east, west], repeat: 2}
  avoid: {zones: [beyond_west, beyond_east]}
  no_contact: {}
