description: How rugged the search landscape is in each regime (paper, figures 4 and 8).
runs: 1000
walk: 100
factors:
  - task: [paper/reach, paper/window]
    regime: [ordered, critical, chaotic]
  - task: paper/density
    regime:
      ordered: [{bias: 0.85}, {bias: 0.15}]
      critical: [{bias: 0.788675}, {bias: 0.211324}]
      chaotic: {bias: 0.5}
