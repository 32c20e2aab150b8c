"""A controller as a finite-state machine, without its task."""
