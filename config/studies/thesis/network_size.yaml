description: Networks of 20 and of 40 nodes, in each regime (thesis, figures 5.12 and 5.13).
runs: 100
# The thesis judges by training and test errors, and PyBullet would cost more than the search.
settings: {check.trials: 100, check.pybullet_trials: 0}
factors:
  task: [thesis/obstacle_avoidance, thesis/phototaxis]
  regime: [ordered, critical, chaotic]
  size:
    N=20: {nodes: 20, evaluations: 1000}
    N=40: {nodes: 40, evaluations: 2000}
thresholds: [0.5, 1, 2, 3, 4]
traces: false
