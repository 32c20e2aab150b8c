description: The online method of Braccini et al. by bias, as an analogue on an e-puck.
task: navigation
runs: 30
adaptation: {method: rewiring, minutes: 2400}
settings: {algorithm: sd, nodes: 100, k: 3}
factors:
  bias: [0.1, 0.21, 0.5, 0.79, 0.9]
