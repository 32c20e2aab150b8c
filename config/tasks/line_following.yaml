description: Follow a lap of a winding 3 cm black line, in either direction, on a 1.2 x 0.8 m table.
arena:
  enclosure: [1.2, 0.8]
  lines:
    - width: 0.03
      loop: true
      points: [[0.1, 0.12], [0.45, 0.12], [0.75, 0.12], [1.1, 0.12], [1.1, [0.7, 0.75]],
               [[0.75, 0.85], [0.68, 0.75]], [[0.55, 0.65], [0.25, 0.33]],
               [[0.35, 0.45], [0.68, 0.75]], [0.1, [0.7, 0.75]]]
start: {x: [0.5, 0.7], y: [0.115, 0.125], heading: [-15, 15]}
variants: [{}, {start.heading: [165, 195]}]
time_limit: 150
coupling:
  inputs:
    black_left: {sense: ground, sensors: [0], below: 0.5}
    black_centre: {sense: ground, sensors: [1], below: 0.5}
    black_right: {sense: ground, sensors: [2], below: 0.5}
  outputs:
    left: {wheel: left, speeds: [0, 0.05]}
    right: {wheel: right, speeds: [0, 0.05]}
objective:
  distance: {metres: 3}
  area: {square_metres: 0.28, cell: 0.1}  # most of the track, so that it cannot shuttle on one part
  stay_on: {colour: black, share: 0.95}
  no_contact: {weight: 0.1}
success: {terms: [distance, area, stay_on, no_contact]}
auto: {margin: 1.5}
