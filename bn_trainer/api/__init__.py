"""The public functions. They validate arguments and load tasks."""
