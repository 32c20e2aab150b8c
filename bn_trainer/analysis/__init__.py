"""The dynamics of a network: attractors, sensitivity, and a controller's state usage."""
