description: Four search algorithms on the sequence task (thesis, section 6.5).
task: thesis/sequence
runs: 60
settings:  # runs cycle through these: 30 ordered and 30 critical starts
  - {regime: ordered}
  - {regime: critical}
factors:
  algorithm: [sd, ils-sd, ils-vnd, ga]
thresholds: [0.2, 0.3, 0.4, 0.5, 0.55]
extras:
  auto:
    runs: 20
    factors: {algorithm: auto}
  # The other reading of "mutation 0.02". Every child is then new, so a run costs far more.
  ga-bit:
    runs: 10
    factors:
      algorithm:
        ga-bit: {algorithm: ga, search.mutation: bit}
  # The GA's other readings. docs/reproduction.md gives the passage for each.
  ga-readings:
    runs: 10
    factors:
      algorithm:
        ga-node: {algorithm: ga, search.mutation: 1-flip}
        ga-inverse: {algorithm: ga, search.fitness_scaling: inverse}
        ga-unbiased: {algorithm: ga, search.population_bias: 0.5}
  tabu:
    runs: 20
    factors: {algorithm: tabu}
  annealing:
    runs: 20
    factors: {algorithm: annealing}
