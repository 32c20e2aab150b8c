"""Statistical tests between groups, with scipy."""

import itertools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from bn_controller.common.arrays import Floats


class Comparison(NamedTuple):
    first: str
    second: str
    p: float
    p_holm: float
    effect: float
    """Rank-sum: how often a run of the first group has the lower value, a tie counting half.
    Fisher: the first group's success rate minus the second's."""


def apply_holm_correction(p_values: ArrayLike) -> Floats:
    """Holm's step-down correction, which scipy lacks."""
    p = np.asarray(p_values, float)
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def run_rank_sum_tests(samples: Mapping[str, Floats]) -> list[Comparison]:
    """Two-sided Mann-Whitney tests of every pair of groups."""

    def compare_pair(a: Floats, b: Floats) -> tuple[float, float]:
        if np.ptp(np.concatenate([a, b])) == 0:
            return 1.0, 0.5
        result = stats.mannwhitneyu(b, a)
        return result.pvalue, result.statistic / (len(a) * len(b))

    return _compare_groups(samples, compare_pair)


def run_fisher_tests(successes: Mapping[str, Floats]) -> list[Comparison]:
    """Two-sided exact tests of every pair of groups, each given as one 0 or 1 per run."""

    def compare_pair(a: Floats, b: Floats) -> tuple[float, float]:
        table = [np.bincount(runs.astype(int), minlength=2) for runs in (a, b)]
        return stats.fisher_exact(table).pvalue, a.mean() - b.mean()

    return _compare_groups(successes, compare_pair)


def _compare_groups(
    samples: Mapping[str, Floats], compare_pair: Callable[[Floats, Floats], tuple[float, float]]
) -> list[Comparison]:
    """Apply `compare_pair`, which returns p and the effect, to every pair of non-empty groups."""
    pairs = list(itertools.combinations((name for name in samples if len(samples[name])), 2))
    tests = [compare_pair(samples[first], samples[second]) for first, second in pairs]
    adjusted = apply_holm_correction([p for p, _ in tests]).tolist()
    rows = zip(pairs, tests, adjusted, strict=True)
    return [
        Comparison(*pair, float(p), p_holm, float(effect)) for pair, (p, effect), p_holm in rows
    ]
