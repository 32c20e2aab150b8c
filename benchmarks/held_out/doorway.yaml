description: Find the door in a partition, which is elsewhere in every trial, and enter the next room.
arena:
  enclosure: [1.4, 1.0]
  walls:
    - [[0.7, 0], [0.7, [0.2, 0.38]]]
    - [[0.7, [0.62, 0.8]], [0.7, 1.0]]
  zones:
    next_room: {centre: [1.15, 0.5], size: [0.5, 1.0]}
start: {x: [0.1, 0.6], y: [0.1, 0.9], heading: [0, 360]}
time_limit: 240
objective:
  visit: {zones: [next_room]}
  no_contact: {}
