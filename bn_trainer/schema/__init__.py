"""Task files as data."""
