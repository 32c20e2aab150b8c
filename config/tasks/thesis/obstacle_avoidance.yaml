description: Drive down a corridor without touching it, in an exact world (thesis, section 5.3).
arena:
  corridor: {length: 6.5, width: 0.5}
start: {x: 6, heading: [120, 240]}
time_limit: 120
errors: {scale: 0}
coupling:
  inputs:
    front_right: {sense: proximity, sensors: [0, 1], below: 0.03}
    back_right: {sense: proximity, sensors: [2, 3], below: 0.03}
    back_left: {sense: proximity, sensors: [4, 5], below: 0.03}
    front_left: {sense: proximity, sensors: [6, 7], below: 0.03}
  outputs:
    left: {wheel: left, speeds: [0, 0.05]}
    right: {wheel: right, speeds: [0, 0.05]}
objective:
  reach: {point: [0, 0], in_metres: true}
  no_contact: {weight: 0}
  stop_at_goal: false
success: {terms: [], error_below: 1}
network: {nodes: 20, k: 3, bias: ordered}
search: {algorithm: sd, budgets: {sd: 1000}}
training:
  trials: 6
  starts:
    - {x: 6, heading: 120}
    - {x: 6, heading: 144}
    - {x: 6, heading: 168}
    - {x: 6, heading: 192}
    - {x: 6, heading: 216}
    - {x: 6, heading: 240}
check: {share: 0.8, pybullet_trials: 10, pybullet_share: 0.8}
