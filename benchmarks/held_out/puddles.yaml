description: Reach a lamp without driving onto two black puddles.
arena:
  enclosure: [1.6, 1.0]
  zones:
    first: {centre: [[0.5, 0.6], [0.3, 0.7]], radius: 0.07}
    second: {centre: [[0.95, 1.05], [0.3, 0.7]], radius: 0.07}
    goal: {centre: [1.4, [0.3, 0.7]], radius: 0.1}
  patches:
    - {centre: first, radius: 0.1, colour: black}
    - {centre: second, radius: 0.1, colour: black}
  lamps: [{position: goal, power: 0.2}]
start: {x: [0.1, 0.25], y: [0.3, 0.7], heading: [0, 360]}
time_limit: 120
objective:
  visit: {zones: [goal]}
  avoid: {zones: [first, second]}
  no_contact: {}
