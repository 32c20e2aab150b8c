# From demiurge-project/experiments-loop-functions, GiandujaStopLoopFunc.
description: Twenty robots search for a small white spot, and all stop once one has found it.
robots: 20
speed: 0.12
arena:
  floor: grey
  walls:  # a regular dodecagon, 2.452 m across
    - [[1.226, 0.3285], [0.8975, 0.8975], [0.3285, 1.226], [-0.3285, 1.226], [-0.8975, 0.8975],
       [-1.226, 0.3285], [-1.226, -0.3285], [-0.8975, -0.8975], [-0.3285, -1.226],
       [0.3285, -1.226], [0.8975, -0.8975], [1.226, -0.3285], [1.226, 0.3285]]
  zones:
    spot: {centre: [0.6, 0.8], radius: 0.1}
  patches: [{centre: spot, radius: 0.1, colour: white}]
start: {x: [-0.8, 0.8], y: [-1, -0.5]}
time_limit: 120
errors: {preset: gianduja}
objective:
  stop_all: {zone: spot}
check: {trials: 200, pybullet_trials: 0}
