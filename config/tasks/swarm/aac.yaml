# From demiurge-project/experiments-loop-functions, chocolate/AAC.
description: Twenty robots gather on the black spot, with a white spot and a lamp as cues.
robots: 20
speed: 0.12
arena:
  floor: grey
  walls:  # a regular dodecagon, 2.452 m across
    - [[1.226, 0.3285], [0.8975, 0.8975], [0.3285, 1.226], [-0.3285, 1.226], [-0.8975, 0.8975],
       [-1.226, 0.3285], [-1.226, -0.3285], [-0.8975, -0.8975], [-0.3285, -1.226],
       [0.3285, -1.226], [0.8975, -0.8975], [1.226, -0.3285], [1.226, 0.3285]]
  zones:
    spot: {centre: [0, 0.6], radius: 0.3}
  patches:
    - {centre: spot, radius: 0.3, colour: black}
    - {centre: [0, -0.6], radius: 0.3, colour: white}
  lamps: [{position: [0, -1.25], height: 0.75, intensity: 5}]
start: {radius: 1.2}
time_limit: 120
errors: {preset: chocolate}
objective:
  occupy: {zone: spot}
check: {trials: 200, pybullet_trials: 0}
