"""The arena: its schema, its arrays for kernels, and its free space."""
