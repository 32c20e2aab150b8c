description: Meet a target state at some step (paper, section 4.1.1).
kind: trajectory
goal: reach
steps: 1000  # T
# Sampled from the seed unless you give your own, as one digit per node:
# start: "0110100101"
# target: "1110001011"
network: {k: 3, bias: ordered}  # `nodes` is 100, or the length of your own states
search: {algorithm: ils-paper}
