# From demiurge-project/experiments-loop-functions, chocolate/SCA.
description: Twenty robots crowd into a white shelter that opens towards a lamp.
robots: 20
speed: 0.12
arena:
  floor: grey
  walls:  # a regular dodecagon, 2.452 m across
    - [[1.226, 0.3285], [0.8975, 0.8975], [0.3285, 1.226], [-0.3285, 1.226], [-0.8975, 0.8975],
       [-1.226, 0.3285], [-1.226, -0.3285], [-0.8975, -0.8975], [-0.3285, -1.226],
       [0.3285, -1.226], [0.8975, -0.8975], [1.226, -0.3285], [1.226, 0.3285]]
  obstacles:
    - {centre: [0, -0.1], size: [0.65, 0.05]}
    - {centre: [-0.3125, -0.025], size: [0.05, 0.2]}
    - {centre: [0.3125, -0.025], size: [0.05, 0.2]}
  zones:
    shelter: {centre: [0, 0], size: [0.6, 0.15]}
  patches:
    - {centre: shelter, size: [0.6, 0.15], colour: white}
    - {centre: [-0.8, -0.1], radius: 0.3}
    - {centre: [0.8, -0.1], radius: 0.3}
  lamps: [{position: [0, 1.5], height: 0.4, intensity: 2}]
start: {radius: 1.2}
time_limit: 60
errors: {preset: chocolate}
objective:
  occupy: {zone: shelter}
check: {trials: 200, pybullet_trials: 0}
