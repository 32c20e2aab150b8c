"""The values of `search.algorithm`."""

from typing import Any, NamedTuple

from bn_controller.search.algorithms.annealing import SIMULATED_ANNEALING
from bn_controller.search.algorithms.genetic import GENETIC_SEARCH
from bn_controller.search.algorithms.local import LOCAL_SEARCH
from bn_controller.search.algorithms.method import UNLIMITED, SearchMethod, Values
from bn_controller.search.algorithms.repair import REPAIR
from bn_controller.search.algorithms.rewiring import REWIRING
from bn_controller.search.algorithms.tabu import TABU_SEARCH


class Algorithm(NamedTuple):
    method: SearchMethod[Any]
    evaluations: int
    """The default budget."""
    defaults: Values = {}
    budget_defaults: Values = {}
    """These replace `defaults` when the task states a budget, which is then spent in full."""


_THESIS_ILS = {"descent_length": 50_000, "descents": 10}
_ALL_DESCENTS = {"descents": UNLIMITED}

ALGORITHMS = {
    "auto": Algorithm(
        LOCAL_SEARCH, 2_000_000, {"tolerance": 0, "patience": 1_500, "descents": 2, "rewiring": 0.3}
    ),
    "sd": Algorithm(LOCAL_SEARCH, 100_000),
    "ils-sd": Algorithm(LOCAL_SEARCH, 500_000, _THESIS_ILS | {"patience": 20_000}, _ALL_DESCENTS),
    "ils-vnd": Algorithm(
        LOCAL_SEARCH, 500_000, _THESIS_ILS | {"patience": 5_000, "neighbourhoods": 5}, _ALL_DESCENTS
    ),
    "ils-paper": Algorithm(LOCAL_SEARCH, 100_000, {"tolerance": -1e-12, "repair": True}),
    "ga": Algorithm(
        GENETIC_SEARCH,
        400_000,
        {
            "population": 20,
            "elites": 2,
            "crossover": 0.1,
            "mutation": "child",
            "mutation_rate": 0.02,
        },
    ),
    "ga-steady": Algorithm(
        GENETIC_SEARCH,
        150_000,
        {"population": 100, "crossover": 0.9, "mutation": "node-function", "mutation_rate": 0.1},
    ),
    "tabu": Algorithm(TABU_SEARCH, 100_000, {"tenure": 10, "sample_size": 40}),
    "annealing": Algorithm(
        SIMULATED_ANNEALING,
        100_000,
        {"temperature": 0.002, "final_temperature": 0.0001, "cooling_length": 100_000},
    ),
}
METHODS = tuple(dict.fromkeys(algorithm.method for algorithm in ALGORITHMS.values()))
# For a running robot, and not for training.
ONLINE_METHODS: dict[str, SearchMethod[Any]] = {"repair": REPAIR, "rewiring": REWIRING}
