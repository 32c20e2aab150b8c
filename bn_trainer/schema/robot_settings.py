"""The sections of a robot task that configure training and the verdict."""

from typing import Annotated, Literal

from pydantic import Field

from bn_controller.common.schema import Schema
from bn_controller.coupling import Name
from bn_trainer.objective.schema import TermName
from bn_trainer.schema.task import MAX_TRIAL_COUNT, TrialCount
from epuck_sim.trials import Start

_Share = Annotated[float, Field(ge=0, le=1)]
_TrainingSetSize = Annotated[int, Field(ge=1, le=10_000)]


class Training(Schema):
    """The fixed trials of every algorithm but `auto`. They are distinct where possible."""

    trials: _TrainingSetSize = 10
    starts: tuple[Start, ...] = ()
    """Used round-robin, instead of the task's `start`."""
    opposites: bool = False
    """Every second trial repeats the previous one with the opposite heading."""
    aggregate: Literal["mean", "worst"] = "mean"


class Stage(Schema):
    """A part of the network that `auto` trains on its own, after the earlier ones are frozen."""

    name: Name
    inputs: tuple[str, ...]
    outputs: tuple[str, ...] = Field(min_length=1)
    nodes: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """Its outputs included, its inputs not. One stage may take the rest of `network.nodes`."""
    terms: tuple[TermName, ...] = Field(min_length=1)
    """The terms of the objective that it must meet."""


class AutoSettings(Schema):
    trials: _TrainingSetSize = 6
    """The size of a restart's initial training set."""
    screening: TrialCount = 1000
    """Consecutive new trials to pass with no errors, with the task's, and with `margin`."""
    margin: float = Field(default=1, ge=1, le=3)
    """The errors are this many times larger in search and screening."""
    prove: bool = True
    """A stage must also pass the proofs that concern it, and learns from their counterexamples."""
    minimise: bool = True
    """Shrink each stage's network while it passes screening and the proofs."""
    stages: tuple[Stage, ...] = ()
    genome: Literal["tables", "rules"] | None = None
    """What the search varies. None is `tables`, and is not saved."""


class Check(Schema):
    """A run is solved when it passes these shares of unseen trials."""

    trials: TrialCount = 1000
    share: _Share = 0.99
    pybullet_trials: int = Field(default=30, ge=0, le=MAX_TRIAL_COUNT)
    """0 skips PyBullet."""
    pybullet_share: _Share = 0.93
    score: float | None = None
    """The least median of a strict score. By default its mean must exceed a random walk's."""
