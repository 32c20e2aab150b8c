"""Online adaptation: a running robot changes its own network."""
