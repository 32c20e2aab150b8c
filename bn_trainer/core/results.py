"""A controller's results on trials that were not used in training."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

_COLUMNS = "passed", "95% interval", "mean error", "failures"
_SCORE_COLUMNS = "median", "mean", "95% interval", "strict", "passed"
_SCORE_KEYS = "median_score", "mean_score", "mean_score_low", "mean_score_high"
_UNUSED_SENSE_SHARE = 0.6  # of the success rate; above the half that a guess between two attains


class FailureKind(NamedTuple):
    cause: str
    variant: int
    zone: int  # as in `Episode`


@dataclass(frozen=True)
class EvaluationResult:
    trials: int
    successes: int
    error: float
    """The mean over the trials."""
    ticks: int
    """The total length of the episodes."""
    failures: dict[str, int] = field(default_factory=dict)
    """The number of failed trials, by cause."""
    measures: dict[str, Any] = field(default_factory=dict)
    """Task-specific values, such as the step of the first hit."""
    failure_kinds: Counter[FailureKind] = field(default_factory=Counter)
    """`failures` of a robot task in detail. It is not saved."""
    scores: Sequence[float] = ()
    """One per trial, where the task has a score. `measures` summarises them."""
    strict_scores: Sequence[float] = ()

    @property
    def success_rate(self) -> float:
        return self.successes / self.trials

    @property
    def interval(self) -> tuple[float, float]:
        return compute_exact_interval(self.successes, self.trials)

    def format_cells(self) -> tuple[str, ...]:
        """Return one table cell for each column of `format_table`."""
        causes = ", ".join(f"{count:,} {cause}" for cause, count in self.failures.items())
        passed, measures = f"{self.successes:,} of {self.trials:,}", self.measures
        if self.scores:
            median, mean, low, high = (format_score(measures[key]) for key in _SCORE_KEYS)
            strict = format_score(measures["strict_median_score"])
            return median, mean, f"{low} to {high}", strict, passed
        return (
            passed,
            "{:.1%} to {:.1%}".format(*self.interval) if self.trials > 1 else "-",
            f"{self.error:.4g}",
            causes.replace("led_", "LED ") or "none",
        )

    def as_dict(self) -> dict[str, Any]:
        """Encode for `--json` and controller.json. The keys are part of format 1."""
        values = {
            "success_rate": self.success_rate,
            "interval": self.interval,
            "trials": self.trials,
            "successes": self.successes,
            "error": self.error,
            "ticks": self.ticks,
            "failures": self.failures,
            "measures": self.measures,
        }
        return convert_numpy_values(values)


def format_table(results: Mapping[str, EvaluationResult]) -> list[tuple[str, ...]]:
    """A header, and a row for each result."""
    columns = _SCORE_COLUMNS if any(result.scores for result in results.values()) else _COLUMNS
    return [("", *columns), *((name, *result.format_cells()) for name, result in results.items())]


def format_score(score: float) -> str:
    return f"{score:,.0f}" if abs(score) >= 100 else f"{score:.3g}"


def summarise_scores(scores: Sequence[float], strict_scores: Sequence[float]) -> dict[str, float]:
    """The interval of the mean is the normal approximation at 95%."""
    measures: dict[str, float] = {}
    for prefix, values in ("", scores), ("strict_", strict_scores):
        mean = statistics.fmean(values)
        margin = 1.96 * float(np.std(values)) / math.sqrt(max(len(values) - 1, 1))
        summary = statistics.median(values), mean, mean - margin, mean + margin
        measures |= {prefix + key: value for key, value in zip(_SCORE_KEYS, summary, strict=True)}
    return measures


@dataclass(frozen=True)
class Proof:
    """The result of checking one claim on every reachable state."""

    name: str
    claim: str
    outcome: Literal["proved", "refuted", "too large"]
    assumptions: list[str]
    detail: list[str] = field(default_factory=list)
    """A description of a shortest counterexample, or of the limit that was reached."""
    counterexample: dict[str, Any] | None = None
    """Its `symbols` are for `Controller.step_symbol`, one per tick from a reset."""

    @property
    def summary(self) -> str:
        return f"{self.name}: {self.outcome}"


def encode_proof(proof: Proof) -> dict[str, Any]:
    """The keys are part of format 1."""
    values = {
        "name": proof.name,
        "claim": proof.claim,
        "outcome": proof.outcome,
        "assumptions": proof.assumptions,
        "detail": proof.detail,
        "counterexample": proof.counterexample,
    }
    return convert_numpy_values(values)


def convert_numpy_values(value: Any) -> Any:
    """Copy nested data with Python's types. Uncompiled kernels return numpy scalars."""
    if isinstance(value, dict):
        return {key: convert_numpy_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(convert_numpy_values, value))
    return value.tolist() if hasattr(value, "tolist") else value


def are_all_proved(proofs: Sequence[Proof]) -> bool | None:
    """None if `proofs` is empty."""
    return all(proof.outcome == "proved" for proof in proofs) if proofs else None


@dataclass(frozen=True)
class Verdict:
    solved: bool
    results: dict[str, EvaluationResult]
    """By the name of the check, such as the backend."""
    proofs: Sequence[Proof] = ()
    ablation: dict[str, float] = field(default_factory=dict)
    """The kinematic success rate, or the median score, with each sense blanked."""
    diagnosis: Sequence[str] = ()
    """Sentences on why a check failed."""
    basis: str = "The verdict rests on trials that played no part in search or selection."

    def list_findings(self) -> list[str]:
        return [*self.diagnosis, *self.describe_ablation()]

    def describe_ablation(self) -> list[str]:
        """Return sentences with the rates, and one for each sense that is hardly needed."""
        if self.ablation and self.results["kinematic"].scores:
            scores = ", ".join(f"{name} {format_score(v)}" for name, v in self.ablation.items())
            return [f"Median score with one sense blanked: {scores}."]
        if not self.ablation or (rate := self.results["kinematic"].success_rate) < 0.5:
            return []
        rates = ", ".join(f"{sense} {value:.0%}" for sense, value in self.ablation.items())
        return [
            f"Passed with one sense blanked: {rates}.",
            *(
                f"The controller does without its {sense} sense in most trials; if the task should "
                "need it, vary the arena or the start."
                for sense, value in self.ablation.items()
                if value >= _UNUSED_SENSE_SHARE * rate
            ),
        ]


def compute_exact_interval(success_count: int, trial_count: int) -> tuple[float, float]:
    """Return the Clopper-Pearson 95% interval of a success rate."""
    low = _compute_lower_bound(success_count, trial_count)
    return low, 1 - _compute_lower_bound(trial_count - success_count, trial_count)


def _compute_lower_bound(count: int, trial_count: int) -> float:
    """The rate at which `count` or more has the probability 2.5%. Importing scipy takes longer."""
    if not count:
        return 0.0
    # Below the observed rate, the terms beyond these are negligible.
    counts = np.arange(count, min(count + 50 + 10 * math.isqrt(count), trial_count) + 1)
    log_ratios = np.log((trial_count - counts[:-1]) / counts[1:])
    first = math.lgamma(trial_count + 1) - math.lgamma(count + 1)
    log_binomials = np.cumsum([first - math.lgamma(trial_count - count + 1), *log_ratios])
    low, high = 0.0, count / trial_count
    for _ in range(50):
        rate = (low + high) / 2
        log_powers = counts * math.log(rate) + (trial_count - counts) * math.log1p(-rate)
        low, high = (
            (rate, high) if np.exp(log_binomials + log_powers).sum() < 0.025 else (low, rate)
        )
    return low
