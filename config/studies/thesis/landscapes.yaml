description: How rugged the search landscape is in each regime (thesis, figure 5.6 and table 5.4).
runs: 30
walk: 200
factors:
  task: [thesis/obstacle_avoidance, thesis/phototaxis]
  regime: [ordered, critical, chaotic]
