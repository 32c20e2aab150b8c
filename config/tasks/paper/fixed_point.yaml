description: Meet a target state no earlier than step z, and stay there (paper, section 4.1.3).
kind: trajectory
goal: fixed_point
steps: 1000  # T
z: 500
tau: 10  # the reward rises over this many steps before z
gamma: 2
alpha: 0.5  # the weight of meeting the target, against that of staying
# Sampled from the seed unless you give your own, as one digit per node:
# start: "0110100101"
# target: "1110001011"
network: {k: 3, bias: ordered}  # `nodes` is 100, or the length of your own states
search: {algorithm: ils-paper}
