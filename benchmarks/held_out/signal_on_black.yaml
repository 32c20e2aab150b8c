description: Roam a table with a black half, and light the LEDs exactly while on that half.
arena:
  enclosure: [1.0, 0.7]
  patches: [{centre: [0.75, 0.35], size: [0.5, 0.7], colour: black}]
start: {x: [0.1, 0.35], y: [0.1, 0.6], heading: [-40, 40]}
time_limit: 120
objective:
  distance: {metres: 2.5}
  led_rule: {sequence: [black]}
  no_contact: {}
