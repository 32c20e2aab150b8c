"""The search methods, and the table of algorithms."""
