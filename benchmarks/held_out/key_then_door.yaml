description: Cross a grey band to the black end of a corridor, then return and park on the band.
arena:
  enclosure: [1.6, 0.35]
  zones:
    band: {centre: [[0.55, 0.8], 0.175], size: [0.3, 0.35]}
    key: {centre: [1.45, 0.175], size: [0.3, 0.35]}
  patches:
    - {centre: band, size: [0.16, 0.35], colour: grey}
    - {centre: [1.48, 0.175], size: [0.24, 0.35], colour: black}
start: {x: [0.1, 0.25], y: [0.12, 0.23], heading: [-20, 20]}
time_limit: 150
objective:
  visit: {zones: [key]}
  stop: {zone: band, seconds: 3}
  no_contact: {}
