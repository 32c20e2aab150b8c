description: Drive to a lamp, in an exact world (thesis, section 5.4).
arena:
  enclosure: [5, 5]
  lamps:
    - {position: [0, 0], above_walls: true}
start: {distance: 4.5, bearing: [15, 75], heading: [0, 360]}
time_limit: 120
errors: {scale: 0}
coupling:
  inputs:
    front_right: {sense: light, sensors: [0, 1], above: 0}
    back_right: {sense: light, sensors: [2, 3], above: 0}
    back_left: {sense: light, sensors: [4, 5], above: 0}
    front_left: {sense: light, sensors: [6, 7], above: 0}
  outputs:
    left: {wheel: left, speeds: [0, 0.05]}
    right: {wheel: right, speeds: [0, 0.05]}
objective:
  reach: {point: [0, 0], in_metres: true}
  stop_at_goal: false
success: {terms: [], error_below: 1}
network: {nodes: 20, k: 3, bias: ordered}
search: {algorithm: sd, budgets: {sd: 1000}}
training:
  trials: 10
  opposites: true
  starts:
    - {distance: 4.5, bearing: 15}
    - {distance: 4.5, bearing: 30}
    - {distance: 4.5, bearing: 45}
    - {distance: 4.5, bearing: 60}
    - {distance: 4.5, bearing: 75}
check: {share: 0.8, pybullet_trials: 10, pybullet_share: 0.8}
