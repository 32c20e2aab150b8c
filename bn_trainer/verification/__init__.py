"""Proofs and explanations of a controller."""
