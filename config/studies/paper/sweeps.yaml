description: >-
  One parameter at a time, from z = 500, tau = 10, gamma = 2 and alpha = 0.5, on ordered networks
  (paper, sections 4.1.2 and 4.1.3).
runs: 30
factors:
  - {task: [paper/window, paper/fixed_point], baseline: {baseline: {}}}
  - {task: paper/window, z: [50, 100]}
  - {task: paper/window, tau: [20, 50, 100]}
  - {task: paper/window, gamma: [0.5, 1]}
  - {task: paper/fixed_point, alpha: [0.25, 0.75]}
thresholds: [0, 0.05, 0.1]
traces: false
extras:
  auto:
    factors:
      - {task: paper/window, algorithm: auto, z: [50, 100, 500]}
      - {task: paper/fixed_point, algorithm: auto}
