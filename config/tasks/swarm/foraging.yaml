# From demiurge-project/experiments-loop-functions, ForagingTwoSpotsLoopFunc.
description: Twenty robots shuttle between two black sources and a white nest by a lamp.
robots: 20
speed: 0.12
arena:
  floor: grey
  walls:  # a regular dodecagon, 2.452 m across
    - [[1.226, 0.3285], [0.8975, 0.8975], [0.3285, 1.226], [-0.3285, 1.226], [-0.8975, 0.8975],
       [-1.226, 0.3285], [-1.226, -0.3285], [-0.8975, -0.8975], [-0.3285, -1.226],
       [0.3285, -1.226], [0.8975, -0.8975], [1.226, -0.3285], [1.226, 0.3285]]
  zones:
    west: {centre: [-0.75, 0], radius: 0.15}
    east: {centre: [0.75, 0], radius: 0.15}
    nest: {centre: [0, -0.95], size: [2.2, 0.7]}
  patches:
    - {centre: west, radius: 0.15}
    - {centre: east, radius: 0.15}
    - {centre: nest, size: [2.2, 0.7], colour: white}
  lamps: [{position: [0, -1.25], height: 0.75, intensity: 5}]
start: {radius: 1.2}
time_limit: 250
errors: {preset: chocolate}
objective:
  forage: {sources: [west, east], nest: nest}
check: {trials: 200, pybullet_trials: 0}
