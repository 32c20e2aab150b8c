# From demiurge-project/experiments-loop-functions, GiandujaDecisionLoopFunc.
description: Twenty robots move to the half of the arena that the central spot's colour selects.
robots: 20
speed: 0.12
arena:
  floor: grey
  walls:  # a regular dodecagon, 2.452 m across
    - [[1.226, 0.3285], [0.8975, 0.8975], [0.3285, 1.226], [-0.3285, 1.226], [-0.8975, 0.8975],
       [-1.226, 0.3285], [-1.226, -0.3285], [-0.8975, -0.8975], [-0.3285, -1.226],
       [0.3285, -1.226], [0.8975, -0.8975], [1.226, -0.3285], [1.226, 0.3285]]
  zones:
    half: {centre: [0, 1], size: [3, 2]}
  patches: [{centre: [0, 0], radius: 0.3, colour: black}]
  lamps: [{position: [0, -1.3], height: 0.4, intensity: 1}]
start: {x: [-0.8, 0.8], y: [-1, 1], gap: 0.004}  # the gap excludes the corners beyond the wall
time_limit: 120
errors: {preset: gianduja}
objective:
  occupy: {zone: half}
variants:
  - {}
  - {arena.patches.0.colour: white, arena.zones.half.centre: [0, -1]}
check: {trials: 200, pybullet_trials: 0}
