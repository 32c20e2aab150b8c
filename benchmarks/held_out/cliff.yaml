description: Cover a white mat without leaving it. There are no walls, and the floor around is black.
arena:
  floor: black
  patches: [{centre: [0.5, 0.4], size: [1.0, 0.8], colour: white}]
  zones:
    west: {centre: [-0.13, 0.4], size: [0.2, 1.2]}
    east: {centre: [1.13, 0.4], size: [0.2, 1.2]}
    south: {centre: [0.5, -0.13], size: [1.4, 0.2]}
    north: {centre: [0.5, 0.93], size: [1.4, 0.2]}
start: {x: [0.2, 0.8], y: [0.2, 0.6], heading: [0, 360]}
time_limit: 300
objective:
  area: {square_metres: 0.3}
  avoid: {zones: [west, east, south, north]}
