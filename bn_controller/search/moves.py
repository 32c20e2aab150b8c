"""Random modifications of the candidate."""

from bn_controller.common.jit import inline, kernel
from bn_controller.search.state import CANDIDATE, GenomePool, sample_integer, sample_uniform


@inline
def sample_free_node(pool: GenomePool) -> int:
    return pool.free_nodes[sample_integer(pool, 0, len(pool.free_nodes))]


@inline
def get_entry_range(pool: GenomePool, node: int) -> range:
    return range(pool.table_starts[node], pool.table_starts[node + 1])


@kernel
def flip_entry(pool: GenomePool, node: int, excluded_entry: int) -> int:
    """Flip one entry of the table of `node`, other than `excluded_entry`, and return it."""
    entry = excluded_entry
    while entry == excluded_entry:
        entry = sample_integer(pool, pool.table_starts[node], pool.table_starts[node + 1])
    pool.tables[CANDIDATE, entry] ^= 1
    return entry


@kernel
def reset_pending_moves(pool: GenomePool) -> None:
    """Fill `pending_moves` with every table entry of the candidate's faulty nodes."""
    faulty_nodes, move_count = pool.faulty_nodes[CANDIDATE], 0
    none_flagged = True
    if len(faulty_nodes):  # it is empty without `repair`
        for node in pool.free_nodes:
            none_flagged &= not faulty_nodes[node]
    for node in pool.free_nodes:
        if none_flagged or faulty_nodes[node]:
            for entry in get_entry_range(pool, node):
                pool.pending_moves[move_count] = entry
                move_count += 1
    pool.status.pending_move_count = move_count


@inline
def apply_pending_move(pool: GenomePool) -> None:
    """Flip a random entry of `pending_moves`, and swap it to index `pending_move_count`."""
    moves, index = pool.pending_moves, sample_integer(pool, 0, pool.status.pending_move_count)
    pool.status.pending_move_count -= 1
    entry, last_index = moves[index], pool.status.pending_move_count
    moves[index], moves[last_index] = moves[last_index], entry
    pool.tables[CANDIDATE, entry] ^= 1


@kernel
def resample_table(pool: GenomePool, node: int, bias: float) -> None:
    for entry in get_entry_range(pool, node):
        pool.tables[CANDIDATE, entry] = sample_uniform(pool) < bias


@kernel
def rewire_input(pool: GenomePool, node: int) -> None:
    """Replace one input of `node`, unless the sampled source is `node` or already an input."""
    start, stop = pool.input_starts[node], pool.input_starts[node + 1]
    source = pool.source_nodes[sample_integer(pool, 0, len(pool.source_nodes))]
    is_duplicate = source == node
    for link in range(start, stop):
        is_duplicate |= pool.inputs[CANDIDATE, link] == source
    if not is_duplicate:
        pool.inputs[CANDIDATE, sample_integer(pool, start, stop)] = source
