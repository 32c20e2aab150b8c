description: Circle a lamp twice, clockwise, and keep away from it.
arena:
  enclosure: [2.0, 2.0]
  lamps: [{position: [1, 1], power: 0.2}]
  zones:
    centre: {centre: [1, 1], radius: 0.1}
    north: {centre: [1, 1.4], size: [0.1, 0.6]}
    east: {centre: [1.4, 1], size: [0.6, 0.1]}
    south: {centre: [1, 0.6], size: [0.1, 0.6]}
    west: {centre: [0.6, 1], size: [0.6, 0.1]}
start: {x: [0.65, 0.75], y: [1.05, 1.2], heading: [0, 360]}
time_limit: 300
objective:
  visit: {zones: [north, east, south, west], repeat: 2}
  avoid: {zones: [centre]}
  no_contact: {}
