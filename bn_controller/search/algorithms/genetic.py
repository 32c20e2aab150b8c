"""A genetic algorithm over the tables of one wiring: generational with elites, or steady-state."""

import math
from typing import Annotated, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from bn_controller.common.jit import inline, kernel, make_jitable
from bn_controller.common.records import Record
from bn_controller.common.schema import Schema
from bn_controller.search.algorithms.method import (
    Probability,
    SearchMethod,
    Values,
    build_parameters,
)
from bn_controller.search.moves import flip_entry, get_entry_range, resample_table, sample_free_node
from bn_controller.search.state import (
    CANDIDATE,
    LOCAL_OPTIMUM,
    NO_PARENT,
    POPULATION_START,
    GenomePool,
    copy_genome,
    sample_integer,
    sample_uniform,
)

_Mutation = Literal["child", "bit", "1-flip", "2-flip", "node-function"]
_GenomeCount = Annotated[int, Field(ge=1, le=10_000)]

_CHILD, _BIT, _ONE_FLIP, _TWO_FLIP, _NODE_FUNCTION = range(len(get_args(_Mutation)))
_MIN_WEIGHT = 1e-3  # of the worst genome, in roulette-wheel selection


class GeneticSettings(Schema):
    population: _GenomeCount | None = None
    elites: Annotated[int, Field(ge=0)] | None = None
    """The number of best genomes that compete with the offspring for the next generation."""
    offspring: _GenomeCount | None = None
    crossover: Probability | None = None
    mutation: _Mutation | None = None
    mutation_rate: Probability | None = None
    fitness_scaling: Literal["window", "inverse"] | None = None
    """A genome's roulette weight: the worst error minus its own, or 1 / its error."""
    population_bias: Probability | None = None
    """Replaces the network's bias in the first population, except in its first genome."""


class GeneticParameters(Record):
    population: int
    elites: int
    offspring: int
    crossover: float
    mutation: int
    mutation_rate: float
    uses_inverse_scaling: bool


class GeneticState(NamedTuple):
    parameters: GeneticParameters
    ranked_rows: NDArray[np.int64]  # the population's rows, best first, then the offspring's


def _resolve_settings(defaults: Values, stated: Values) -> Values:
    settings: Values = {"fitness_scaling": "window"} | defaults | stated
    population = settings["population"]
    replaced_count = population - settings.setdefault("elites", population)
    offspring = settings.setdefault("offspring", replaced_count or -(-population // 2))
    if not 0 <= replaced_count <= offspring:
        raise ValueError("need elites <= population <= elites + offspring")
    return settings


def _find_unused_keys(settings: Values) -> dict[str, str]:
    unused_keys = {} if settings["mutation_rate"] else {"mutation": "`search.mutation_rate` is 0"}
    if settings["population"] == 1:
        keys = "fitness_scaling", "population_bias"
        unused_keys |= dict.fromkeys(keys, "`search.population` is 1")
    return unused_keys


def _create_state(settings: Values) -> GeneticState:
    mutation = get_args(_Mutation).index(settings["mutation"])
    parameters = build_parameters(GeneticParameters, settings | {"mutation": mutation})
    parameters.uses_inverse_scaling = settings["fitness_scaling"] == "inverse"
    rows = POPULATION_START + np.arange(parameters.population + parameters.offspring)
    return GeneticState(parameters, rows)


def _propose_candidate(pool: GenomePool, state: GeneticState) -> int:
    parameters, status = state.parameters, pool.status
    status.error_bound = math.inf
    if status.evaluation_count < parameters.population:
        copy_genome(pool, LOCAL_OPTIMUM, CANDIDATE)  # still the initial network
        if status.evaluation_count:
            for node in pool.free_nodes:
                resample_table(pool, node, status.bias)
        return NO_PARENT
    if parameters.elites >= parameters.population:  # a child worse than all is discarded
        status.error_bound = pool.errors[state.ranked_rows[parameters.population - 1]]
    parent = _select_parent(pool, state)
    copy_genome(pool, parent, CANDIDATE)
    if sample_uniform(pool) < parameters.crossover:
        second_parent = _select_parent(pool, state)
        for node in pool.free_nodes[sample_integer(pool, 1, len(pool.free_nodes)) :]:
            for entry in get_entry_range(pool, node):
                pool.tables[CANDIDATE, entry] = pool.tables[second_parent, entry]
    _mutate_candidate(pool, parameters.mutation, parameters.mutation_rate)
    return parent


def _apply_selection(pool: GenomePool, state: GeneticState) -> None:
    """Add the candidate to its generation, and select the next population when that is full."""
    (parameters, rows), index = state, pool.status.evaluation_count
    population, offspring = parameters.population, parameters.offspring
    if index >= population:
        index = population + (index - population) % offspring
    copy_genome(pool, CANDIDATE, rows[index])
    if index == population + offspring - 1:
        for row in rows[parameters.elites : population]:
            pool.errors[row] = math.inf
    if index == population - 1 or index == population + offspring - 1:
        _sort_rows(pool, rows[: index + 1])


@kernel
def _select_parent(pool: GenomePool, state: GeneticState) -> int:
    """Roulette-wheel selection."""
    rows = state.ranked_rows[: state.parameters.population]
    baseline, total_weight = pool.errors[rows[-1]] + _MIN_WEIGHT, 0.0
    for row in rows:
        total_weight += _compute_weight(state.parameters, pool.errors[row], baseline)
    remaining_weight = sample_uniform(pool) * total_weight
    for row in rows:
        remaining_weight -= _compute_weight(state.parameters, pool.errors[row], baseline)
        if remaining_weight < 0:
            return row
    return rows[-1]


@make_jitable
def _compute_weight(parameters: GeneticParameters, error: float, baseline: float) -> float:
    """`error` is positive, because a search ends at an error of 0."""
    return 1 / error if parameters.uses_inverse_scaling else baseline - error


@inline
def _mutate_candidate(pool: GenomePool, mutation: int, rate: float) -> None:
    if mutation == _CHILD:
        if sample_uniform(pool) < rate:
            flip_entry(pool, sample_free_node(pool), -1)
        return
    for node in pool.free_nodes:
        if mutation == _BIT:
            for entry in get_entry_range(pool, node):
                pool.tables[CANDIDATE, entry] ^= sample_uniform(pool) < rate
        elif sample_uniform(pool) < rate:
            if mutation == _NODE_FUNCTION:
                resample_table(pool, node, 0.5)
            else:
                first_entry = flip_entry(pool, node, -1)
                if mutation == _TWO_FLIP:
                    flip_entry(pool, node, first_entry)


@inline
def _sort_rows(pool: GenomePool, rows: NDArray[np.int64]) -> None:
    """Sort `rows` by error. Insertion sort is stable and allocates nothing."""
    for end in range(1, len(rows)):
        row, index = rows[end], end
        while index and pool.errors[rows[index - 1]] > pool.errors[row]:
            rows[index] = rows[index - 1]
            index -= 1
        rows[index] = row


GENETIC_SEARCH = SearchMethod(
    GeneticSettings,
    GeneticState,
    _create_state,
    _propose_candidate,
    _apply_selection,
    resolve_settings=_resolve_settings,
    find_unused_keys=_find_unused_keys,
    array_keys={"ranks": "ranked_rows"},
)
