description: Steering a trajectory to a target, from each regime (paper, figures 3, 6 and 7).
runs: 30
factors:
  task: &tasks [paper/reach, paper/window, paper/fixed_point]
  regime: [ordered, critical, chaotic]
thresholds: [0, 0.05, 0.1]
extras:
  auto:
    factors: {task: *tasks, algorithm: auto}
  # Other readings of the paper. docs/reproduction.md gives the passage for each.
  readings:
    runs: 10
    factors:
      task: *tasks
      reading:
        all-nodes: {repair_nodes: all}
        last-step: {repair_nodes: last_step}
      regime: [ordered]
  early-hit:
    runs: 10
    factors:
      task: &timed_tasks [paper/window, paper/fixed_point]
      reading:
        early-hit: {early_hit: ignored}
        early-hit-all-nodes: {early_hit: ignored, repair_nodes: all}
      regime: [ordered, critical, chaotic]
  # These contradict the paper's algorithm 3: they accept equal errors, as the thesis does.
  sideways:
    runs: 10
    factors:
      task: *timed_tasks
      reading:
        sideways: {search.tolerance: 0}
        sideways-no-repair: {search.tolerance: 0, search.repair: false}
        sideways-early-hit: {search.tolerance: 0, search.repair: false, early_hit: ignored}
      regime: [ordered]
