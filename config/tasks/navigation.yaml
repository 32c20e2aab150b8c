# The world and objective of Braccini et al., scaled from a foot-bot to an e-puck.
description: Drive straight for as long as possible in a square with a box, away from every wall.
arena:
  enclosure: [1.2, 1.2]
  obstacles: [{centre: [0.6, 0.6], size: [0.41, 0.41]}]
start: {x: [0.05, 1.15], y: [0.05, 1.15], gap: 0.02}
time_limit: 120
coupling:
  inputs:
    near_0: {sense: proximity, sensors: [0], below: 0.047}
    near_1: {sense: proximity, sensors: [1], below: 0.047}
    near_2: {sense: proximity, sensors: [2], below: 0.047}
    near_3: {sense: proximity, sensors: [3], below: 0.047}
    near_4: {sense: proximity, sensors: [4], below: 0.047}
    near_5: {sense: proximity, sensors: [5], below: 0.047}
    near_6: {sense: proximity, sensors: [6], below: 0.047}
    near_7: {sense: proximity, sensors: [7], below: 0.047}
  outputs:
    left: {wheel: left, speeds: [0, 0.021]}
    right: {wheel: right, speeds: [0, 0.021]}
objective:
  navigate: {}
  no_contact: {stops: false, weight: 10}  # only for training: a real robot does not slide along walls
success: {terms: [navigate]}
search: {budgets: {auto: 4000}}
check: {score: 0.8}
