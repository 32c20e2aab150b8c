"""The fitness function of trajectory tasks."""

import math

from bn_controller.common.jit import inline, kernel
from bn_controller.network import Bits
from bn_controller.search.engine import (
    PendingMoves,
    SearchState,
    ask_candidate,
    get_candidate,
    list_pending_moves,
    tell_error,
)
from bn_trainer.bitwise.bits import Words, get_bit_mask
from bn_trainer.bitwise.lanes import LANE_COUNT
from bn_trainer.bitwise.packed import PackedNetwork, flag_used_entries, load_network
from bn_trainer.fitness.neighbour_bounds import UNKNOWN_BOUND, NeighbourBatch, compute_lower_bounds
from bn_trainer.fitness.trajectory_error import (
    NO_HIT,
    Goal,
    compute_delay_error,
    compute_paper_error,
    get_history_index,
    simulate_trajectory,
)

BEST_STEP, NO_STEP = -1, -2  # values of `repair_step`

_BATCH_COST = 2  # of one batch of lower bounds, in full trajectories of a single network
_ROUNDING_TOLERANCE = 1e-13


@kernel
def run_trajectory_search(
    goal: Goal,
    packed: PackedNetwork,
    batch: NeighbourBatch,
    use_delay_error: bool,
    repair_step: int,
    search: SearchState,
) -> None:
    """The faulty nodes are those off target at `repair_step`; after a hit, at the best step."""
    use_batches = not use_delay_error and packed.sources.shape[1] == 3
    batch.lower_bounds[:], rejected_steps = UNKNOWN_BOUND, 0
    while ask_candidate(search):
        candidate, moves = get_candidate(search), list_pending_moves(search)
        if use_batches and candidate.shortcuts and len(moves.entries):
            entry = moves.entries[-1]
            is_batch_due = rejected_steps >= _BATCH_COST * len(goal.rewards)
            if is_batch_due and batch.lower_bounds[entry] == UNKNOWN_BOUND:
                _bound_pending_moves(goal, batch, moves)
            if batch.lower_bounds[entry] > candidate.error_bound + _ROUNDING_TOLERANCE:
                tell_error(search, math.inf)
                continue

        load_network(packed, candidate.genome)
        orbit = simulate_trajectory(goal, packed, candidate.shortcuts)
        if use_delay_error:
            error, best_index = compute_delay_error(goal, packed, orbit)
        else:
            error, best_index = compute_paper_error(goal, packed, orbit)
        rejected_steps += orbit.last_step
        if error <= candidate.error_bound:
            if repair_step >= 0 and orbit.first_hit == NO_HIT:  # a hit may truncate the orbit
                best_index = get_history_index(orbit, repair_step)
            if repair_step != NO_STEP:
                _flag_faulty_nodes(goal, packed.history.states[best_index], candidate.faulty_nodes)
            if candidate.shortcuts:
                flag_used_entries(packed, candidate.genome, orbit.last_step, candidate.used_entries)
            batch.lower_bounds[:], rejected_steps = UNKNOWN_BOUND, 0  # the incumbent changes
        tell_error(search, error)


@inline
def _bound_pending_moves(goal: Goal, batch: NeighbourBatch, moves: PendingMoves) -> None:
    """Compute lower bounds for up to `LANE_COUNT` moves, starting with the current one."""
    lane_count = 0
    for entry in moves.entries[::-1]:
        if lane_count < LANE_COUNT and batch.lower_bounds[entry] == UNKNOWN_BOUND:
            batch.flipped_entries[lane_count] = entry
            lane_count += 1
    compute_lower_bounds(goal, batch, moves.incumbent, lane_count)


@inline
def _flag_faulty_nodes(goal: Goal, state: Words, faulty_nodes: Bits) -> None:
    for node in range(len(faulty_nodes)):
        faulty_nodes[node] = (state[node >> 6] ^ goal.target[node >> 6]) & get_bit_mask(node) != 0
