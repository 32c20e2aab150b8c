"""A physical e-puck: its wire protocols, its calibration, and the bridge that keeps it safe."""
