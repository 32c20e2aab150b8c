"""Online repair: while the incumbent does badly, change its response to an input that is blamed.

Every second evaluation scores the incumbent again, so its error follows a changing world. Each free
node has the same `INPUT_COUNT` inputs as the highest bits of a row, so its table has a *block* of
rows for each of their values.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import inline, kernel, make_jitable
from bn_controller.common.records import Record
from bn_controller.common.schema import Schema
from bn_controller.network import Bits
from bn_controller.search.algorithms.method import SearchMethod, Values, build_parameters
from bn_controller.search.state import (
    CANDIDATE,
    INCUMBENT,
    NO_PARENT,
    GenomePool,
    copy_genome,
    sample_uniform,
)

INPUT_COUNT = 8

_DEFAULT_ACTION = 0
_IGNORE_PROBABILITY, _GROUP_PROBABILITY = 0.15, 0.5


class _Status(Record):
    acceptable_error: float  # an incumbent below it is only scored again
    group_mask: int  # inputs that may all take the response of input 0 in one move
    is_changed: int  # whether the candidate differs from the incumbent


class RepairState(NamedTuple):
    status: _Status
    actions: Bits  # a row of values for the free nodes; the first row is the default
    responses: NDArray[np.int64]  # for each input, a row of `actions`
    blame: Floats  # the evaluator adds to it: for each input, and last for no input


def _create_state(values: Values) -> RepairState:
    arrays = (values[key] for key in ("actions", "responses", "blame"))
    return RepairState(build_parameters(_Status, values), *arrays)


@make_jitable
def _propose_candidate(pool: GenomePool, state: RepairState) -> int:
    status = state.status
    copy_genome(pool, INCUMBENT, CANDIDATE)
    is_bad = status.acceptable_error < pool.errors[INCUMBENT] < math.inf
    status.is_changed = is_bad and not status.is_changed
    if status.is_changed:
        index = _sample_input(pool, state.blame)
        if index == INPUT_COUNT:
            _set_action(pool, state, 0, _DEFAULT_ACTION)
        else:
            _change_response(pool, state, index)
    for index in range(len(state.blame)):
        state.blame[index] /= 2
    return NO_PARENT


@make_jitable
def _apply_selection(pool: GenomePool, state: RepairState) -> None:
    error, previous_error = pool.errors[CANDIDATE], pool.errors[INCUMBENT]
    if not state.status.is_changed:
        pool.errors[INCUMBENT] = (
            (error + previous_error) / 2 if previous_error < math.inf else error
        )
    elif error < previous_error:
        copy_genome(pool, CANDIDATE, INCUMBENT)


@inline
def _sample_input(pool: GenomePool, blame: Floats) -> int:
    total = 0.0
    for value in blame:
        total += value
    total *= sample_uniform(pool)
    for index in range(INPUT_COUNT):
        total -= blame[index]
        if total < 0:
            return index
    return INPUT_COUNT


@inline
def _change_response(pool: GenomePool, state: RepairState, index: int) -> None:
    """The input is ignored, or it selects its response, or all of `group_mask` select one."""
    bit, action, choice = 1 << index, state.responses[index], sample_uniform(pool)
    is_ignored, table = choice < _IGNORE_PROBABILITY, pool.tables[CANDIDATE]
    if choice > 1 - _GROUP_PROBABILITY and bit & state.status.group_mask:
        bit, action = state.status.group_mask, state.responses[0]
    for block in range(2**INPUT_COUNT):
        if block & bit and not is_ignored:
            _set_action(pool, state, block, action)
        elif block & bit:
            for node in pool.free_nodes:
                start, length = _locate_block(pool, node, block)
                for entry in range(start, start + length):
                    table[entry] = table[entry - bit * length]


@inline
def _locate_block(pool: GenomePool, node: int, block: int) -> tuple[int, int]:
    start = int(pool.table_starts[node])
    length = (int(pool.table_starts[node + 1]) - start) // 2**INPUT_COUNT
    return start + block * length, length


@kernel
def _set_action(pool: GenomePool, state: RepairState, block: int, action: int) -> None:
    for index, node in enumerate(pool.free_nodes):
        start, length = _locate_block(pool, node, block)
        for entry in range(start, start + length):
            pool.tables[CANDIDATE, entry] = state.actions[action, index]


REPAIR = SearchMethod(Schema, RepairState, _create_state, _propose_candidate, _apply_selection)
