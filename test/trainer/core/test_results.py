import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from bn_trainer.core.results import compute_exact_interval


@given(st.sampled_from([1, 30, 1000, 10**7]) | st.integers(1, 10**5), st.floats(0, 1))
def test_interval_equals_that_of_scipy(trial_count, rate):
    count = round(rate * trial_count)
    expected = binomtest(count, trial_count).proportion_ci()
    assert compute_exact_interval(count, trial_count) == pytest.approx(expected, abs=1e-8)
