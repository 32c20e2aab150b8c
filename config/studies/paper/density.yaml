description: Density classification against the majority rule and the best GA (paper, section 5.2).
task: paper/density
runs: 100
factors:
  - nodes: [11, 21]
    algorithm:
      majority rule: {tables: majority, evaluations: 1}  # untrained
  - nodes: [11, 21]
    algorithm: ils-paper
    regime: &regimes
      ordered: [{bias: 0.85}, {bias: 0.15}]
      critical: [{bias: 0.788675}, {bias: 0.211324}]
      chaotic: {bias: 0.5}
  - {nodes: 21, algorithm: ga-steady, regime: *regimes}
split_by: nodes
thresholds: [0.02, 0.05, 0.1]
attractors: true
extras:
  auto:
    factors: {nodes: [11, 21], algorithm: auto}
