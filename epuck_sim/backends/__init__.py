"""The simulators: one interface, with a kinematic and a PyBullet backend."""
