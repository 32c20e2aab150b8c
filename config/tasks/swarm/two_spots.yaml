# From demiurge-project/experiments-loop-functions, AggregationTwoSpotsLoopFunc.
description: Twenty robots agree on one of two black spots, and end on it.
robots: 20
speed: 0.12
arena:
  floor: grey
  walls:  # a regular dodecagon, 2.452 m across
    - [[1.226, 0.3285], [0.8975, 0.8975], [0.3285, 1.226], [-0.3285, 1.226], [-0.8975, 0.8975],
       [-1.226, 0.3285], [-1.226, -0.3285], [-0.8975, -0.8975], [-0.3285, -1.226],
       [0.3285, -1.226], [0.8975, -0.8975], [1.226, -0.3285], [1.226, 0.3285]]
  zones:
    west: {centre: [-0.55, 0], radius: 0.3}
    east: {centre: [0.55, 0], radius: 0.3}
  patches: [{centre: west, radius: 0.3}, {centre: east, radius: 0.3}]
start: {radius: 1.2}
time_limit: 250
errors: {preset: chocolate}
objective:
  gather: {zones: [west, east]}
check: {trials: 200, pybullet_trials: 0}
