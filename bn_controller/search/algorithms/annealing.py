"""Simulated annealing: the Metropolis criterion, with a geometric cooling schedule that repeats."""

import math
from typing import Annotated, NamedTuple

from pydantic import Field

from bn_controller.common.records import Record
from bn_controller.common.schema import Schema
from bn_controller.search.algorithms.method import UNLIMITED, SearchMethod, Values, build_parameters
from bn_controller.search.moves import flip_entry, sample_free_node
from bn_controller.search.state import (
    CANDIDATE,
    INCUMBENT,
    NO_PARENT,
    GenomePool,
    copy_genome,
    sample_uniform,
)

_Temperature = Annotated[float, Field(ge=1e-12, le=1e12)]


class AnnealingSettings(Schema):
    temperature: _Temperature | None = None
    """The initial one, T. A move that adds d to the error is accepted with probability e^(-d/T)."""
    final_temperature: _Temperature | None = None
    cooling_length: Annotated[int, Field(ge=2, le=UNLIMITED)] | None = None
    """Moves from `temperature` to `final_temperature`. It is independent of the budget, so that
    a run resumed with a larger budget equals one that started with it."""


class AnnealingParameters(Record):
    temperature: float
    final_temperature: float
    cooling_length: int


class AnnealingState(NamedTuple):
    parameters: AnnealingParameters


def _resolve_settings(defaults: Values, stated: Values) -> Values:
    settings = defaults | stated
    initial, final = settings["temperature"], settings["final_temperature"]
    if final > initial:
        raise ValueError(f"`final_temperature` ({final:g}) exceeds `temperature` ({initial:g})")
    return settings


def _find_unused_keys(settings: Values) -> dict[str, str]:
    if settings["final_temperature"] == settings["temperature"]:
        return {"cooling_length": "`search.final_temperature` equals `search.temperature`"}
    return {}


def _create_state(settings: Values) -> AnnealingState:
    return AnnealingState(build_parameters(AnnealingParameters, settings))


def _propose_candidate(pool: GenomePool, state: AnnealingState) -> int:
    parameters, status = state.parameters, pool.status
    copy_genome(pool, INCUMBENT, CANDIDATE)
    if status.evaluation_count == 0:
        status.error_bound = math.inf
        return NO_PARENT
    flip_entry(pool, sample_free_node(pool), -1)
    length = parameters.cooling_length
    progress = (status.evaluation_count - 1) % length / (length - 1)
    cooling_ratio = parameters.final_temperature / parameters.temperature
    temperature = parameters.temperature * cooling_ratio**progress
    # Sampling the acceptance threshold first lets the evaluation end as soon as it is exceeded.
    status.error_bound = pool.errors[INCUMBENT] - temperature * math.log(1 - sample_uniform(pool))
    return INCUMBENT


def _apply_selection(pool: GenomePool, state: AnnealingState) -> None:
    if pool.errors[CANDIDATE] <= pool.status.error_bound:
        copy_genome(pool, CANDIDATE, INCUMBENT)


SIMULATED_ANNEALING = SearchMethod(
    AnnealingSettings,
    AnnealingState,
    _create_state,
    _propose_candidate,
    _apply_selection,
    resolve_settings=_resolve_settings,
    find_unused_keys=_find_unused_keys,
)
