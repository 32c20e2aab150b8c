"""Tabu search: each step moves to the best admissible neighbour of a sample, even a worse one.

A flip is admissible unless one of the last `tenure` steps flipped the same entry. The aspiration
criterion also admits a flip whose error is the lowest of the whole search.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from bn_controller.common.records import Record
from bn_controller.common.schema import Schema
from bn_controller.search.algorithms.method import Count, SearchMethod, Values
from bn_controller.search.moves import apply_pending_move, reset_pending_moves
from bn_controller.search.state import (
    BEST,
    CANDIDATE,
    INCUMBENT,
    LOCAL_OPTIMUM,
    NO_PARENT,
    GenomePool,
    copy_genome,
)

_BEST_NEIGHBOUR = LOCAL_OPTIMUM  # the pool's row for the best admissible candidate of this step
_NO_ENTRY = -1


class TabuSettings(Schema):
    tenure: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """The number of steps for which a flipped entry is tabu."""
    sample_size: Count | None = None
    """Distinct neighbours evaluated in a step; all of them, if there are fewer."""


class TabuStatus(Record):
    sample_size: int
    step_count: int
    candidate_count: int  # in the current step
    best_entry: int  # the flip that gave `_BEST_NEIGHBOUR`


class TabuState(NamedTuple):
    status: TabuStatus
    tabu_entries: NDArray[np.int64]  # a ring buffer of the last `tenure` steps' flips


def _create_state(settings: Values) -> TabuState:
    status = TabuStatus.allocate(sample_size=settings["sample_size"])
    return TabuState(status, np.full(settings["tenure"], _NO_ENTRY, np.int64))


def _propose_candidate(pool: GenomePool, state: TabuState) -> int:
    copy_genome(pool, INCUMBENT, CANDIDATE)
    if pool.status.evaluation_count == 0:
        pool.status.error_bound = math.inf
        return NO_PARENT
    if state.status.candidate_count == 0:
        reset_pending_moves(pool)
        pool.errors[_BEST_NEIGHBOUR], state.status.best_entry = math.inf, _NO_ENTRY
    apply_pending_move(pool)
    pool.status.error_bound = pool.errors[_BEST_NEIGHBOUR]
    for tabu_entry in state.tabu_entries:
        if tabu_entry == pool.pending_moves[pool.status.pending_move_count]:
            pool.status.error_bound = pool.errors[BEST]
            break
    return INCUMBENT


def _apply_selection(pool: GenomePool, state: TabuState) -> None:
    """Keep the best admissible neighbour, and move to it once the sample is complete."""
    status, pending_move_count = state.status, pool.status.pending_move_count
    if pool.status.evaluation_count == 0:
        copy_genome(pool, CANDIDATE, INCUMBENT)
        return
    if pool.errors[CANDIDATE] < pool.status.error_bound:
        copy_genome(pool, CANDIDATE, _BEST_NEIGHBOUR)
        status.best_entry = pool.pending_moves[pending_move_count]
    status.candidate_count += 1
    if status.candidate_count == status.sample_size or pending_move_count == 0:
        if status.best_entry != _NO_ENTRY:
            copy_genome(pool, _BEST_NEIGHBOUR, INCUMBENT)
        state.tabu_entries[status.step_count % len(state.tabu_entries)] = status.best_entry
        status.step_count += 1
        status.candidate_count = 0


TABU_SEARCH = SearchMethod(
    TabuSettings,
    TabuState,
    _create_state,
    _propose_candidate,
    _apply_selection,
    status_keys={"steps": "step_count", "candidates": "candidate_count", "entry": "best_entry"},
    array_keys={"tabu": "tabu_entries"},
)
