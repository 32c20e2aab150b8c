"""Fitness functions: from a genome to its error."""
