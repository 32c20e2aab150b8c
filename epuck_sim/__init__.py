"""Simulation of the e-puck and its arena, independent of networks and objectives."""
