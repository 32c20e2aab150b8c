"""Optimisers, which run searches in time slices."""
