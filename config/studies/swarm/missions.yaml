description: Five designs for each of the seven swarm missions.
runs: 5
factors:
  task:
    - swarm/aggregation
    - swarm/stop
    - swarm/decision
    - swarm/two_spots
    - swarm/foraging
    - swarm/aac
    - swarm/shelter
