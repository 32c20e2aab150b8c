description: Light the LEDs on black, then grey, and so on, with a real robot's errors.
arena:
  corridor: {width: 0.5}
  stripes: {count: [4, 12], width: [0.3, 0.6], colours: [black, grey]}
start: {y: [-0.12, 0.12], heading: [165, 195]}
time_factor: 1.5
coupling:
  inputs:
    front_right: {sense: proximity, sensors: [0, 1], below: 0.05}
    back_right: {sense: proximity, sensors: [2, 3], below: 0.05}
    back_left: {sense: proximity, sensors: [4, 5], below: 0.05}
    front_left: {sense: proximity, sensors: [6, 7], below: 0.05}
    white: {sense: ground, sensors: [1], above: 0.75}
    not_black: {sense: ground, sensors: [1], above: 0.25}
  outputs:
    left: {wheel: left, speeds: [0, 0.05]}
    right: {wheel: right, speeds: [0, 0.05]}
    leds: {leds: [0, 1, 2, 3, 4, 5, 6, 7]}
objective:
  exit: {weight: 0.8}
  led_rule: {weight: 0.2, sequence: [black, grey]}
  no_contact: {weight: 0.1}
network: {nodes: 28, bias: chaotic}
auto: {genome: rules, margin: 1.5}
