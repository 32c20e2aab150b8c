"""Noise as a hash of seed, tick and channel, so that a skipped reading shifts no other."""

import statistics

import numpy as np

from bn_controller.common.jit import inline
from bn_controller.common.splitmix import compute_splitmix
from epuck_sim.robot.error_model import RobotParameters

_QUANTILES = np.array([statistics.NormalDist().inv_cdf((i + 0.5) / 1024) for i in range(1024)])
NOISE_BOUND = float(_QUANTILES[-1])  # 3.3 standard deviations

CHANNELS_PER_WORD, _WORDS_PER_TICK = 6, 4  # a random word holds 6 channels of 10 bits


@inline
def sample_word(parameters: RobotParameters, tick: int, channel: int) -> np.uint64:
    """Return the random word that holds `channel`: a pure function of that, the seed and `tick`.

    Each block of 24 channels has its own seed, so any channel number is independent of the others.
    """
    word_index = channel // CHANNELS_PER_WORD
    block, word_index = word_index // _WORDS_PER_TICK, word_index % _WORDS_PER_TICK
    return compute_splitmix(parameters.seed + np.uint64(block), tick * _WORDS_PER_TICK + word_index)


@inline
def _sample_quantile(parameters: RobotParameters, tick: int, channel: int) -> np.uint64:
    shift = np.uint64(channel % CHANNELS_PER_WORD * 10)
    return (sample_word(parameters, tick, channel) >> shift) & np.uint64(1023)


@inline
def sample_uniform_noise(parameters: RobotParameters, tick: int, channel: int) -> float:
    """Return a deviate between -1 and 1."""
    return (int(_sample_quantile(parameters, tick, channel)) - 511.5) / 512


@inline
def sample_noise(parameters: RobotParameters, tick: int, channel: int) -> float:
    """Return a standard normal deviate."""
    return _QUANTILES[_sample_quantile(parameters, tick, channel)]
