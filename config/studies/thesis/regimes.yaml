description: Stochastic descent from ordered, critical and chaotic networks (thesis, section 5.5).
runs: 100
# The thesis judges by training and test errors, and PyBullet would cost more than the search.
settings: {check.trials: 100, check.pybullet_trials: 0}
factors:
  task: &tasks [thesis/obstacle_avoidance, thesis/phototaxis]
  regime: [ordered, critical, chaotic]
thresholds: [0.5, 1, 2, 3, 4]
extras:
  auto:
    runs: 20
    factors:
      task: *tasks
      algorithm:
        auto: {algorithm: auto, check.trials: 1000, check.pybullet_trials: 10}
  # Other values of what the thesis leaves open. docs/reproduction.md gives the passage for each.
  readings:
    runs: 30
    factors:
      task: thesis/obstacle_avoidance
      reading:
        threshold-20mm:
          coupling.inputs.front_right.below: 0.02
          coupling.inputs.back_right.below: 0.02
          coupling.inputs.back_left.below: 0.02
          coupling.inputs.front_left.below: 0.02
        threshold-50mm:
          coupling.inputs.front_right.below: 0.05
          coupling.inputs.back_right.below: 0.05
          coupling.inputs.back_left.below: 0.05
          coupling.inputs.front_left.below: 0.05
        threshold-65mm:
          coupling.inputs.front_right.below: 0.065
          coupling.inputs.back_right.below: 0.065
          coupling.inputs.back_left.below: 0.065
          coupling.inputs.front_left.below: 0.065
        tick-50ms: {tick: 0.05}
        tick-200ms: {tick: 0.2}
        noise: {errors: 1}
      regime: [ordered, critical, chaotic]
