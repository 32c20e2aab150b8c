"""Shipped data. It installs as the package `bn_epuck_config`, so that every install finds it."""
