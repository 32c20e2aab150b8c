description: Follow a bent black line to a grey pad, and park on it.
arena:
  enclosure: [1.4, 1.0]
  zones:
    pad: {centre: [[1.0, 1.2], [0.25, 0.75]], radius: 0.14}
    pad_edge: {centre: [0.7, [0.35, 0.65]], radius: 0.05}
  lines:
    - points: [[0.1, 0.5], [0.4, 0.5], pad_edge]
    - points: [pad_edge, pad]
  patches: [{centre: pad, radius: 0.09, colour: grey}]
start: {x: [0.12, 0.2], y: [0.495, 0.505], heading: [-15, 15]}
time_limit: 80
objective:
  stop: {zone: pad, seconds: 3}
  no_contact: {}
