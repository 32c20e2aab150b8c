"""The run directory, with one serialiser for each file."""
