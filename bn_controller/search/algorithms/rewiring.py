"""The online method of Braccini et al.: inputs move to random nodes, and a record is kept.

An input overwrites its node, which is the same as that node's readers reading the input instead.
The inputs are the first nodes, and `source_nodes` are all the others.
"""

from typing import NamedTuple

import numpy as np

from bn_controller.common.jit import make_jitable
from bn_controller.common.records import Record
from bn_controller.common.schema import Schema
from bn_controller.network import Indices
from bn_controller.search.algorithms.method import SearchMethod, Values
from bn_controller.search.state import (
    CANDIDATE,
    INCUMBENT,
    NO_PARENT,
    GenomePool,
    copy_genome,
    sample_integer,
)

_MAX_MOVE_COUNT = 2  # a quarter of the inputs, as published


class _Status(Record):
    repeats_record: int


class RewiringState(NamedTuple):
    status: _Status
    sources: Indices  # the network's `inputs`, with no node overwritten
    record_targets: Indices  # the node of each input
    targets: Indices


def _create_state(values: Values) -> RewiringState:
    targets = (np.array(values["targets"], np.uint32) for _ in range(2))
    return RewiringState(_Status.allocate(repeats_record=True), values["sources"], *targets)


@make_jitable
def _propose_candidate(pool: GenomePool, state: RewiringState) -> int:
    targets = state.targets
    for index in range(len(targets)):
        targets[index] = state.record_targets[index]
    if not state.status.repeats_record:
        for _ in range(sample_integer(pool, 1, _MAX_MOVE_COUNT + 1)):
            node = pool.source_nodes[sample_integer(pool, 0, len(pool.source_nodes))]
            targets[sample_integer(pool, 0, len(targets))] = node
    for link, source in enumerate(state.sources):
        pool.inputs[CANDIDATE, link] = source
        for index, target in enumerate(targets):
            if target == source:
                pool.inputs[CANDIDATE, link] = index
    return NO_PARENT


@make_jitable
def _apply_selection(pool: GenomePool, state: RewiringState) -> None:
    state.status.repeats_record = pool.errors[CANDIDATE] < pool.errors[INCUMBENT]
    if state.status.repeats_record:
        copy_genome(pool, CANDIDATE, INCUMBENT)
        for index, target in enumerate(state.targets):
            state.record_targets[index] = target


REWIRING = SearchMethod(Schema, RewiringState, _create_state, _propose_candidate, _apply_selection)
