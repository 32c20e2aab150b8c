"""Search over genomes, by ask and tell. It receives errors and never a robot."""
