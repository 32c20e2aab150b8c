"""Results, options and random streams that all layers share."""
