"""The search of the LED proof, over a machine's states, all striped floors and the LED rule."""

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.jit import compiled
from bn_controller.common.records import Record, RecordArray
from bn_trainer.objective.terms.led_rule import LedParameters, advance_sequence, is_stretch_correct

MAX_SEARCH_NODES = 1_000_000
MAX_SEARCH_EDGES = 20_000_000
PROVED, REFUTED, LIMIT_EXCEEDED = range(3)


class FloorVertex(Record):
    """A class of positions on the floor, with edges `[edge_start:edge_end]`. 0 is the start."""

    colour: int
    stripe_type: int  # differs between adjacent stripes, even where `colour` does not
    edge_start: int
    edge_end: int


class FloorEdge(Record):
    """One tick: read the machine's symbol in `column`, and move to the vertex `target`."""

    column: int
    target: int


class SearchNode(Record):
    parent: int
    column: int
    vertex: int
    state: int
    led_queue: int  # the delayed LED commands, as bits
    sequence_index: int
    expected_lit: bool  # this and the next two refer to the current stripe
    tick_count: int
    lit_ticks: int


@compiled
def search_floors(
    parameters: LedParameters,
    next_states: NDArray[np.int64],
    led_outputs: NDArray[np.bool_],
    vertices: RecordArray[FloorVertex],
    edges: RecordArray[FloorEdge],
    stripe_ticks: tuple[int, int],
    delay: int,
    nodes: RecordArray[SearchNode],
) -> tuple[int, int]:
    """Search breadth first into the zeroed `nodes`. Returns the outcome and the node count.

    If it is `REFUTED`, the last node is the first tick past the stripe that violates the rule.
    """
    nodes[0].expected_lit, nodes[0].sequence_index = advance_sequence(
        parameters, 0, vertices[0].colour
    )
    # Of two nodes that differ only in `lit_ticks`, the one with more incorrect ticks dominates.
    max_incorrect_ticks = {(0, 0, 0, 0, False, -1): 0}
    head, node_count, edge_count = 0, 1, 0
    while head < node_count:
        parent = nodes[head]
        source = vertices[parent.vertex]
        for edge in edges[source.edge_start : source.edge_end]:
            edge_count += 1
            if node_count == len(nodes) or edge_count > MAX_SEARCH_EDGES:
                return LIMIT_EXCEEDED, node_count
            expected_lit, sequence_index = parent.expected_lit, parent.sequence_index
            tick_count, lit_ticks, violated = parent.tick_count, parent.lit_ticks, False
            target = vertices[edge.target]
            if target.stripe_type != source.stripe_type:
                if tick_count < stripe_ticks[0]:
                    continue
                violated = not is_stretch_correct(parameters, expected_lit, lit_ticks, tick_count)
                expected_lit, sequence_index = advance_sequence(
                    parameters, sequence_index, target.colour
                )
                tick_count = lit_ticks = 0
            elif tick_count == stripe_ticks[1]:
                continue
            state = next_states[parent.state, edge.column]
            queue = 2 * parent.led_queue + led_outputs[parent.state, edge.column]
            tick_count += 1
            lit_ticks, queue = lit_ticks + (queue >> delay), queue % (1 << delay)

            key = edge.target, state, queue, sequence_index, expected_lit, tick_count
            incorrect_ticks = tick_count - lit_ticks if expected_lit else lit_ticks
            if not violated and max_incorrect_ticks.get(key, -1) >= incorrect_ticks:
                continue
            max_incorrect_ticks[key] = incorrect_ticks
            node = nodes[node_count]
            node.parent, node.column, node.vertex = head, edge.column, edge.target
            node.state, node.led_queue, node.sequence_index = state, queue, sequence_index
            node.expected_lit, node.tick_count, node.lit_ticks = expected_lit, tick_count, lit_ticks
            node_count += 1
            if violated:
                return REFUTED, node_count
        head += 1
    return PROVED, node_count
