"""The objective: from an episode to its error and outcome."""
