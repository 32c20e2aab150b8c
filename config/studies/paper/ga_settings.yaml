description: Twelve settings of the steady-state GA on density, N = 21 (paper, section 5.2.3).
task: paper/density
runs: 30
settings: {algorithm: ga-steady}
factors:
  regime:
    ordered: [{bias: 0.85}, {bias: 0.15}]
    critical: [{bias: 0.788675}, {bias: 0.211324}]
    chaotic: {bias: 0.5}
  search.mutation: [1-flip, 2-flip, node-function]
  search.mutation_rate: [0.1, 0.2]
  search.crossover: [0.1, 0.9]
split_by: regime
thresholds: [0.1, 0.2, 0.3]
traces: false
