description: Light the LEDs on black, then grey, and so on, in an exact world (thesis, chapter 6).
arena:
  corridor: {length: 7, width: 0.5}
  stripes: {count: 6, width: 0.5, colours: [black, grey]}
start: {heading: 180}
time_limit: 130
errors: {scale: 0}
coupling:
  inputs:
    front_right: {sense: proximity, sensors: [0, 1], below: 0.03}
    back_right: {sense: proximity, sensors: [2, 3], below: 0.03}
    back_left: {sense: proximity, sensors: [4, 5], below: 0.03}
    front_left: {sense: proximity, sensors: [6, 7], below: 0.03}
    white: {sense: ground, sensors: [1], above: 0.75}
    not_black: {sense: ground, sensors: [1], above: 0.25}
  outputs:
    left: {wheel: left, speeds: [0, 0.05]}
    right: {wheel: right, speeds: [0, 0.05]}
    leds: {leds: [0, 1, 2, 3, 4, 5, 6, 7]}
objective:
  # `within` matters only to `auto`: by then the ground sensor has left the last stripe.
  reach: {weight: 0.8, point: [0, 0], within: 0.025}
  led_rule: {weight: 0.2, sequence: [black, grey]}
  no_contact: {weight: 0}
  stop_at_goal: false
success: {terms: [led_rule, no_contact], error_below: 0.3}
network: {nodes: 30, k: 3, bias: ordered}
search: {algorithm: sd}
training: {trials: 10, aggregate: worst}
auto:
  stages:
    - name: drive
      inputs: [front_right, back_right, back_left, front_left]
      outputs: [left, right]
      nodes: 6
      terms: [reach, no_contact]
    - name: signal
      inputs: [white, not_black]
      outputs: [leds]  # with the rest of network.nodes
      terms: [led_rule]
check: {share: 0.8, pybullet_trials: 10, pybullet_share: 0.8}
