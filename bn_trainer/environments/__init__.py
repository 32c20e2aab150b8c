"""Robot tasks as Gymnasium environments."""
