description: Follow a 3 cm black line round two bends, and across two gaps of 3 to 7 cm.
arena:
  enclosure: [1.4, 1.0]
  zones:
    bend: {centre: [[1.05, 1.2], [0.42, 0.58]], radius: 0.08}
    finish: {centre: [0.25, 0.75], radius: 0.06}
  lines:
    - points: [[0.1, 0.25], [[0.4, 0.42], 0.25]]
    - points: [[[0.48, 0.5], 0.25], [0.85, 0.25], bend, [0.9, 0.75], [[0.6, 0.62], 0.75]]
    - points: [[[0.52, 0.54], 0.75], [0.15, 0.75]]
start: {x: [0.12, 0.2], y: [0.245, 0.255], heading: [-15, 15]}
time_limit: 100
objective:
  visit: {zones: [bend, finish]}
  stay_on: {colour: black, share: 0.7}
  no_contact: {}
