"""One module for each objective term."""
