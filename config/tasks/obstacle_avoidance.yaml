description: Drive down a corridor without touching it, with a real robot's errors.
arena:
  corridor: {length: 6.5, width: 0.5}
start: {x: 6, y: [-0.12, 0.12], heading: [120, 240]}
time_factor: 1.5
coupling:
  inputs:
    front_right: {sense: proximity, sensors: [0, 1], below: 0.05}
    back_right: {sense: proximity, sensors: [2, 3], below: 0.05}
    back_left: {sense: proximity, sensors: [4, 5], below: 0.05}
    front_left: {sense: proximity, sensors: [6, 7], below: 0.05}
  outputs:
    left: {wheel: left, speeds: [0, 0.05]}
    right: {wheel: right, speeds: [0, 0.05]}
objective:
  exit: {}
  no_contact: {weight: 0.1}
success: {terms: [exit, no_contact]}
network: {nodes: 10, bias: chaotic}
auto: {margin: 1.5}
