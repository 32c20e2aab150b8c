# From demiurge-project/experiments-loop-functions, GiandujaAggregationLoopFunc.
description: Twenty robots gather on the white spot, and not on the black one.
robots: 20
speed: 0.12
arena:
  floor: grey
  walls:  # a regular dodecagon, 2.452 m across
    - [[1.226, 0.3285], [0.8975, 0.8975], [0.3285, 1.226], [-0.3285, 1.226], [-0.8975, 0.8975],
       [-1.226, 0.3285], [-1.226, -0.3285], [-0.8975, -0.8975], [-0.3285, -1.226],
       [0.3285, -1.226], [0.8975, -0.8975], [1.226, -0.3285], [1.226, 0.3285]]
  zones:
    spot: {centre: [0.5, 0.5], radius: 0.3}
  patches:
    - {centre: spot, radius: 0.3, colour: white}
    - {centre: [-0.5, 0.5], radius: 0.3, colour: black}
start: {x: [-0.8, 0.8], y: [-1, -0.2]}
time_limit: 120
errors: {preset: gianduja}
objective:
  occupy: {zone: spot}
check: {trials: 200, pybullet_trials: 0}
