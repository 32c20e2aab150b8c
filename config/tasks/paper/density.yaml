description: Tell whether a state holds more ones than zeros (paper, section 5).
kind: density
# Sampled from the seed unless you give your own, as CSV rows of bits and then a label:
# examples: training.csv
# test_examples: test.csv
network: {k: 3, bias: ordered}  # `nodes` is 21, or the length of your own examples
search: {algorithm: ils-paper}
