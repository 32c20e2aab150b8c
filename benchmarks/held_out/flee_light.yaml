description: Drive to the end of the table that is further from the lamp.
arena:
  enclosure: [1.6, 0.6]
  zones:
    west: {centre: [0.15, 0.3], size: [0.3, 0.6]}
    east: {centre: [1.45, 0.3], size: [0.3, 0.6]}
  lamps: [{position: west, power: 0.2}]
start: {x: [0.6, 1.0], y: [0.15, 0.45], heading: [0, 360]}
time_limit: 60
objective:
  visit: {zones: [east]}
  avoid: {zones: [west]}
  no_contact: {}
variants:
  - {}
  - {arena.lamps.0.position: east, objective.visit.zones: [west], objective.avoid.zones: [east]}
