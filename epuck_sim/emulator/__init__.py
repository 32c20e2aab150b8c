"""A simulated e-puck behind the real wire protocols.

It shares no code with the bridge, so that one bug cannot be in both.
"""
