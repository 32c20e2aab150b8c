"""Iterated local search. Stochastic descent is the case of one unlimited descent."""

import math
from typing import Annotated, NamedTuple

from pydantic import Field

from bn_controller.common.records import Record
from bn_controller.common.schema import Schema
from bn_controller.search.algorithms.method import (
    UNLIMITED,
    Count,
    Probability,
    SearchMethod,
    Values,
    build_parameters,
)
from bn_controller.search.moves import (
    apply_pending_move,
    flip_entry,
    reset_pending_moves,
    rewire_input,
    sample_free_node,
)
from bn_controller.search.state import (
    CANDIDATE,
    INCUMBENT,
    LOCAL_OPTIMUM,
    NO_PARENT,
    GenomePool,
    copy_genome,
    sample_uniform,
)

_SINGLE_FLIPS = {"rewiring": 0.0, "neighbourhoods": 1}
_DEFAULTS = {
    "tolerance": 1e-4,
    "patience": UNLIMITED,
    "descent_length": UNLIMITED,
    "descents": UNLIMITED,
    "repair": False,
    **_SINGLE_FLIPS,
}


class LocalSettings(Schema):
    tolerance: Annotated[float, Field(ge=-1)] | None = None
    """A move may raise the error by this much. Below 0, only improvements are accepted."""
    patience: Count | None = None
    """Moves without improvement before the next neighbourhood, or the end of the descent."""
    neighbourhoods: Annotated[int, Field(ge=1, le=100)] | None = None
    """Neighbourhood n applies n moves at once."""
    descent_length: Count | None = None
    descents: Count | None = None
    rewiring: Probability | None = None
    """The probability that a move changes a node's input rather than its table."""
    repair: bool | None = None
    """Flip only entries of the faulty nodes, each once; the descent ends when none is left."""


class LocalParameters(Record):
    tolerance: float
    patience: int
    neighbourhoods: int
    descent_length: int
    descents: int
    rewiring: float
    repair: bool


class LocalStatus(Record):
    descent_count: int
    step_count: int  # in the current descent
    stall_count: int  # steps since the last improvement or change of neighbourhood
    neighbourhood: int
    descent_error: float  # the lowest in the current descent


class LocalState(NamedTuple):
    parameters: LocalParameters
    status: LocalStatus


def _resolve_settings(defaults: Values, stated: Values) -> Values:
    settings = _DEFAULTS | defaults | stated
    if stated.get("repair") and settings | _SINGLE_FLIPS != settings:
        raise ValueError("`repair` makes single flips; remove `rewiring` and `neighbourhoods`")
    return settings | _SINGLE_FLIPS if settings["repair"] else settings


def _find_unused_keys(settings: Values) -> dict[str, str]:
    if settings["repair"]:
        return dict.fromkeys(_SINGLE_FLIPS, "`search.repair` makes single flips")
    unused_keys = {}
    if settings["patience"] == UNLIMITED:
        unused_keys["neighbourhoods"] = "`search.patience` is not set"
        if settings["descent_length"] == UNLIMITED:
            unused_keys["descents"] = "neither `search.patience` nor `search.descent_length` is set"
    return unused_keys


def _create_state(settings: Values) -> LocalState:
    return LocalState(build_parameters(LocalParameters, settings), LocalStatus.allocate())


def _propose_candidate(pool: GenomePool, state: LocalState) -> int:
    parameters, status = state
    is_strict_repair = parameters.repair and parameters.tolerance < 0
    pool.status.has_pending_moves = is_strict_repair and status.step_count > 0
    if status.step_count == 0:
        copy_genome(pool, LOCAL_OPTIMUM, CANDIDATE)
        if status.descent_count:
            for node in pool.free_nodes:
                flip_entry(pool, node, -1)
        pool.status.error_bound = math.inf
        return NO_PARENT
    copy_genome(pool, INCUMBENT, CANDIDATE)
    for _ in range(status.neighbourhood):
        if parameters.repair:
            apply_pending_move(pool)
        elif parameters.rewiring and sample_uniform(pool) < parameters.rewiring:
            rewire_input(pool, sample_free_node(pool))
        else:
            flip_entry(pool, sample_free_node(pool), -1)
    pool.status.error_bound = pool.errors[INCUMBENT] + parameters.tolerance
    return INCUMBENT


def _apply_selection(pool: GenomePool, state: LocalState) -> None:
    """Accept or reject the candidate, and end the descent once it has stalled."""
    (parameters, status), error = state, pool.errors[CANDIDATE]
    if error <= pool.status.error_bound:
        copy_genome(pool, CANDIDATE, INCUMBENT)
        if parameters.repair:
            reset_pending_moves(pool)
    status.stall_count += 1
    if status.step_count == 0 or error < status.descent_error:
        status.descent_error, status.stall_count, status.neighbourhood = error, 0, 1
    elif status.stall_count == parameters.patience:
        status.stall_count = 0
        status.neighbourhood += 1
    status.step_count += 1

    is_stalled = status.neighbourhood > parameters.neighbourhoods
    is_stalled |= parameters.repair and not pool.status.pending_move_count
    if is_stalled or status.step_count == parameters.descent_length:
        if pool.errors[INCUMBENT] <= pool.errors[LOCAL_OPTIMUM] + parameters.tolerance:
            copy_genome(pool, INCUMBENT, LOCAL_OPTIMUM)
        status.step_count = 0
        status.descent_count += 1


def _is_finished(pool: GenomePool, state: LocalState) -> bool:
    return state.status.descent_count >= state.parameters.descents


LOCAL_SEARCH = SearchMethod(
    LocalSettings,
    LocalState,
    _create_state,
    _propose_candidate,
    _apply_selection,
    _is_finished,
    _resolve_settings,
    _find_unused_keys,
    status_keys={
        "descents": "descent_count",
        "steps": "step_count",
        "stalled": "stall_count",
        "neighbourhood": "neighbourhood",
        "descent_error": "descent_error",
    },
)
