description: Cross a maze of three lanes with a dead end.
arena:
  enclosure: [1.0, 0.9]
  walls:
    - [[0, 0.3], [0.7, 0.3]]
    - [[0.3, 0.6], [1.0, 0.6]]
    - [[0.65, 0.6], [0.65, 0.68]]
  zones:
    goal: {centre: [0.88, 0.75], size: [0.24, 0.3]}
start: {x: [0.08, 0.2], y: [0.1, 0.2], heading: [-30, 30]}
time_limit: 240
objective:
  visit: {zones: [goal]}
  no_contact: {}
