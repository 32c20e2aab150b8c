description: Meet a target state no earlier than step z (paper, section 4.1.2).
kind: trajectory
goal: window
steps: 1000  # T
z: 500
tau: 10  # the reward rises over this many steps before z
gamma: 2
# Sampled from the seed unless you give your own, as one digit per node:
# start: "0110100101"
# target: "1110001011"
network: {k: 3, bias: ordered}  # `nodes` is 100, or the length of your own states
search: {algorithm: ils-paper}
