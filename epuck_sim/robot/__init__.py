"""The robot's error model, noise and motors."""
