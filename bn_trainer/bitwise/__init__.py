"""Bit-parallel network updates."""
