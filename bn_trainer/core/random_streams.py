"""Disjoint streams of random numbers for one seed."""

import enum

import numpy as np


class RandomStream(enum.IntEnum):
    NETWORK = 0
    SEARCH = 1
    SELECTION = 2
    VERDICT = 3
    EVALUATION = 4

    def create_generator(self, seed: int, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(self, *key)))
