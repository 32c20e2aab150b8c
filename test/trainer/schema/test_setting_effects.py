"""Property: each key of each task schema changes some result, or is refused.

The keys come from the pydantic models and the trial values from the current ones, so a new key
fails here until a scenario shows its effect.
"""

import functools
import random
from typing import Literal, NamedTuple, get_args, get_origin

import numpy as np
import pytest
from pydantic import BaseModel
from support import STAGED_SEQUENCE

from bn_controller import InputError
from bn_controller.search.algorithms.registry import ALGORITHMS
from bn_trainer import load_task
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.schema.trajectory import TrajectoryTask
from bn_trainer.tasks.registry import create_task_kind

# Metadata, a switch that must preserve the result (test_search.py), and test_initial_network.py.
EXEMPT_KEYS = {"kind", "name", "description", "search.shortcuts", "initial"}
EXEMPT_KEYS |= {"speed", "coupling.outputs.broadcast"}  # test_swarms.py
SEEDS = range(4)
FALLBACK_VALUES = [2, 7, 0.02, 0.3, 0.9, 0, True, False, [3, 5], ["reach"], "011010011"]
EXAMPLES = [f"{number:07b},{number % 3 % 2}" for number in range(60)]
OPTIONS = ExecutionOptions(
    objective_function=lambda path: float(np.abs(path["y"]).mean() + path["leds"].mean())
)

ROOM = {
    "arena": {
        "enclosure": [0.6, 0.6],
        "walls": [[[0.3, 0.0], [0.3, 0.2]]],
        "obstacles": [
            {"centre": [0.15, 0.4], "radius": 0.04},
            {"centre": [0.45, 0.4], "size": [0.1, 0.04], "angle": 30},
        ],
        "patches": [
            {"centre": [0.15, 0.15], "radius": 0.1},
            {"centre": [0.45, 0.15], "size": [0.2, 0.1], "angle": 30},
        ],
        "lines": [{"points": [[0.1, 0.5], [0.3, 0.3], [0.5, 0.5]]}],
        "lamps": [{"position": [0.1, 0.1], "power": 0.05}],
    },
    "start": {"x": [0.1, 0.5], "y": [0.1, 0.5], "distance": [0, 0.02], "gap": 0.005},
    "time_limit": 8,
    "coupling": {
        "inputs": {
            "near": {"sense": "proximity", "sensors": [0, 7], "below": 0.05},
            "dark": {"sense": "ground", "sensors": [1], "above": 0.02, "below": 0.5},
            "lit": {"sense": "light", "sensors": [1, 2], "above": 0.3},
        },
        "outputs": {
            "left": {"wheel": "left", "speeds": [0.02, 0.08]},
            "right": {"wheel": "right", "speeds": [0.02, 0.08]},
        },
    },
    "objective": {"reach": {"point": [0.3, 0.3], "within": 0.1}, "no_contact": {"stops": False}},
    "network": {"nodes": 7, "bias": "chaotic"},
    "check": {"trials": 20, "pybullet_trials": 0},
    "search": {"algorithm": "sd", "evaluations": 10},
    "training": {"trials": 4},
}
SHORT_SEQUENCE = {
    "arena.stripes": {"count": [2, 3], "width": [0.15, 0.2]},
    "check": {"trials": 20, "pybullet_trials": 0},
    "auto.screening": 20,
    "search.evaluations": 1500,
}
CLAIM = {"claim": {"when": "front_left", "never": "left & right & leds"}}
SINGLE_TERMS = {
    "distance": {"metres": 0.25},
    "area": {"square_metres": 0.04},
    "stay_on": {"colour": "white", "share": 0.6},
    "python": {"at_most": 0.3},
}
ALL_START_KEYS = {"x": [0.04, 0.1], "y": [0.04, 0.1], "distance": [0, 0.02]}
# `mutate_value` appends 2 to a name.
ZONES = {
    "goal": {"centre": [0.3, 0.45], "size": [0.2, 0.1], "angle": 20},
    "goal2": {"centre": [[0.15, 0.2], 0.25], "radius": 0.1},
}
ZONE_TERMS = {
    "visit": {"zones": ["goal", "goal2"]},
    "avoid": {"zones": ["goal"]},
    "stop": {"zone": "goal", "seconds": 0.2},
    "near_wall": {"within": 0.05, "share": 0.5},
}
SAMPLED_ROOM = {
    "arena.zones": ZONES,
    "arena.obstacles": [{"count": [1, 2], "centre": [[0, 0.6], [0, 0.6]], "radius": 0.02}],
    "arena.gap": 0.05,
    "objective": {"visit": ZONE_TERMS["visit"]},
    "coupling.outputs": {side: {"wheel": side, "speeds": [0, 0.08]} for side in ("left", "right")},
}
SCORE_TERMS = {
    "occupy": {"zone": "goal"},
    "forage": {"sources": ["goal"], "nest": "nest"},
    "gather": {"zones": ["goal"]},
    "stop_all": {"zone": "goal"},
}
SWARM = {
    "robots": 4,
    "arena.zones": ZONES
    | {n: {"centre": [0.3, 0.3], "radius": r} for n, r in (("nest", 0.2), ("nest2", 0.1))},
    "coupling.inputs.heard": {"sense": "neighbours", "sensors": [5], "above": 0},
    "coupling.outputs.send": {"broadcast": True},
    "objective": {"occupy": SCORE_TERMS["occupy"]},
    "errors": {"packet_loss": 0.5, "packet_range": 0.2},
    "check": {"trials": 6, "pybullet_trials": 0, "score": 20},
}
FAULTS = [
    {"sense": "proximity", "sensors": [0], "mode": "random", "at": 1, "chance": 0.9},
    {"wheel": "left", "gain": 0.5, "at": 1, "chance": 0.9},
]
DISC_START = {"x": 0.3, "y": 0.3, "radius": 0.1}
ORIGIN_START = {"origin": "goal", "distance": [0, 0.05]}
TRAJECTORY = {"network.nodes": 9, "network.bias": "chaotic", "steps": 12}
FIXED_POINT = TRAJECTORY | {"z": 11, "tau": 6}
KEYS_BUT_EARLY_HIT = tuple(TrajectoryTask.model_fields.keys() - {"early_hit"})


class Scenario(NamedTuple):
    task: object
    settings: dict
    prefixes: tuple[str, ...] = ("",)
    """The keys to vary."""


def list_search_scenarios(task, settings, prefixes=("",)):
    for name in ALGORITHMS:
        search = {"algorithm": name, "budgets": dict.fromkeys(ALGORITHMS, 150)}
        if name.startswith("ga"):
            search |= {"population": 8, "mutation_rate": 0.5}
        elif name in ("auto", "ils-sd", "ils-vnd"):
            search["patience"] = 5
        elif name == "tabu":
            search["sample_size"] = 4
        elif name == "annealing":
            search |= {"temperature": 0.2, "final_temperature": 0.01, "cooling_length": 50}
        yield Scenario(task, settings | {"search": search}, prefixes)


SCENARIOS = {
    "robot": [
        Scenario(ROOM, {}, ("arena", "start", "errors", "coupling", "ti", "objective", "network")),
        Scenario(ROOM, {"training.starts": [ALL_START_KEYS]}, ("training", "auto")),
        Scenario(ROOM, {"success": {"terms": [], "error_below": 0.9}}, ("success",)),
        Scenario(ROOM, {"errors.scale": 0}, ("errors", "proof")),
        Scenario(
            ROOM,
            {"time_limit": 1, "success": {"terms": [], "error_below": 1}, "check.trials": 6}
            | {"check.share": 0.1, "check.pybullet_trials": 4, "check.pybullet_share": 0.1},
            ("check",),
        ),
        *(
            Scenario(ROOM, {"objective": {name: term}, "check.trials": 6}, ("objective",))
            for name, term in SINGLE_TERMS.items()
        ),
        Scenario(ROOM, SAMPLED_ROOM, ("arena.zones", "arena.gap", "arena.obstacles.0.count")),
        *(
            Scenario(ROOM, SAMPLED_ROOM | {"objective": {name: term}}, (f"objective.{name}",))
            for name, term in ZONE_TERMS.items()
        ),
        Scenario(
            ROOM,
            SAMPLED_ROOM
            | {"start": ORIGIN_START, "training.starts": [ORIGIN_START]}
            | {"variants": [{}, {"arena.floor": "grey"}]},
            ("start.origin", "training.starts.0.origin", "variants"),
        ),
        Scenario(
            ROOM | {"training": {}},
            {"search": {"evaluations": 150}, "time_limit": 2, "check.trials": 1},
            ("auto.genome",),
        ),
        Scenario(
            STAGED_SEQUENCE,
            SHORT_SEQUENCE,
            ("arena.stripes", "objective", "time", "training", "auto", "proof"),
        ),
        Scenario(
            ROOM,
            {"objective": {"python": {}}, "coupling.outputs.lights": {"leds": [0, 3]}},
            ("coupling.outputs.lights",),
        ),
        Scenario(
            "obstacle_avoidance",
            {"arena.corridor.length": 0.6, "start.x": 0.5, "check": ROOM["check"]}
            | {"search": ROOM["search"]},
            ("arena.corridor", "errors"),
        ),
        Scenario(STAGED_SEQUENCE, SHORT_SEQUENCE | {"auto.stages.1.nodes": 6}, ("network",)),
        Scenario(
            STAGED_SEQUENCE, SHORT_SEQUENCE | {"proof.properties": CLAIM}, ("proof.properties",)
        ),
        Scenario(
            ROOM,
            SWARM,
            ("robots", "errors.packet", "errors.friction", "coupling.outputs.send", "check.score"),
        ),
        Scenario(ROOM, {"objective": {"navigate": {}}}, ("objective.navigate",)),
        Scenario(ROOM, {"faults": FAULTS}, ("faults",)),
        Scenario(
            ROOM,
            {"start": DISC_START, "training.starts": [DISC_START]},
            ("start.radius", "training.starts.0.radius"),
        ),
        *(
            Scenario(ROOM, SWARM | {"objective": {name: term}}, (f"objective.{name}",))
            for name, term in SCORE_TERMS.items()
        ),
        *list_search_scenarios(
            ROOM | {"training": {}}, {"time_limit": 2, "check.trials": 1}, ("search",)
        ),
    ],
    "trajectory": [
        Scenario("paper/reach", TRAJECTORY | {"search.evaluations": 30}, ("z", "t", "g", "a")),
        Scenario("paper/window", TRAJECTORY | {"z": 8, "search.evaluations": 30}, ("t", "g", "a")),
        *list_search_scenarios("paper/fixed_point", FIXED_POINT, KEYS_BUT_EARLY_HIT),
        # Only a small network hits its target within the budget.
        *list_search_scenarios(
            "paper/fixed_point", FIXED_POINT | {"network.nodes": 5}, ("early_hit",)
        ),
    ],
    "density": [
        *list_search_scenarios("paper/density", {"network.nodes": 9, "steps": 20}),
        *(
            Scenario("paper/density", {"search.evaluations": 5, **examples}, ("e", "t", "h", "ser"))
            for examples in ({"examples": EXAMPLES}, {"test_examples": EXAMPLES})
        ),
    ],
}


def find_types(annotation):
    """Yield `annotation` and all of its nested arguments."""
    yield annotation
    for argument in get_args(annotation):
        yield from find_types(argument)


def find_model(annotation):
    types = [t for t in find_types(annotation) if isinstance(t, type) and not get_origin(t)]
    return next((t for t in types if issubclass(t, BaseModel)), None)


def list_schema_keys(model, prefix=""):
    """Yield each leaf key of a model class, without list indices and dictionary keys."""
    for name, field in model.model_fields.items():
        if child := find_model(field.annotation):
            yield from list_schema_keys(child, f"{prefix}{name}.")
        else:
            yield prefix + name


def list_task_keys(section, prefix="", schema_prefix=""):
    """Yield the dotted key, schema key, annotation and value of each leaf of a model instance."""
    values = section.model_dump(mode="json")
    for name, field in type(section).model_fields.items():
        key, schema_key, child = prefix + name, schema_prefix + name, getattr(section, name)
        if not find_model(field.annotation):
            yield key, schema_key, field.annotation, values[name]
        elif isinstance(child, BaseModel):
            yield from list_task_keys(child, f"{key}.", f"{schema_key}.")
        elif child:
            for index, item in child.items() if isinstance(child, dict) else enumerate(child):
                yield from list_task_keys(item, f"{key}.{index}.", f"{schema_key}.")


def mutate_value(value, literals):
    """Return other values of the same shape as `value`."""
    match value:
        case bool():
            return [not value]
        case int() | float():
            numbers = (
                value + 1,
                value - 2,
                value * 2,
                value * 0.9,
                value / 2,
                value * 10,
                value / 100,
                1,
                0.02,
            )
            return [type(value)(number) for number in numbers]
        case str():
            return [*literals, f"!{value}", f"{value}2", value.translate({48: 49, 49: 48})]
        case [first, *rest]:
            mutations = zip(*(mutate_value(item, literals) for item in value), strict=False)
            first_mutations = ([item, *rest] for item in mutate_value(first, literals))
            extensions = ([*value, item] for item in literals)
            return [*map(list, mutations), *first_mutations, *extensions, rest, value[::-1]]
        case dict():
            return [{key: 1} for key in value]
    return [*literals, *([literal] for literal in literals), *FALLBACK_VALUES]


def run_search(task, seed):
    optimiser = create_task_kind(task).create_optimiser(seed, OPTIONS)
    while not optimiser.is_finished:
        optimiser.run_time_slice()
    optimiser.close()
    # The last candidate reveals a different course even if the best network is the same.
    last_candidate = optimiser.create_snapshot().get("tables", np.empty(0))[:1].tolist()
    return optimiser.best_network, optimiser.history, optimiser.evaluation_count, last_candidate


def compute_verdict(task, network, seed):
    try:
        controller = create_task_kind(task).build_controller(network)
        return create_task_kind(task).compute_verdict(
            controller, seed + 1, OPTIONS
        )  # unseen targets too
    except InputError:  # `network` does not fit the modified task
        return None


def classify_key(task, key, values, get_baseline):
    """Return "effective", "refused", or "ignored" if `key` is accepted and changes nothing."""
    outcome = "refused"
    for seed in SEEDS:
        for value in values:
            try:
                modified_task = load_task(task, {key: value})
            except InputError:
                continue
            outcome, (search_result, verdict) = "ignored", get_baseline(seed)
            if compute_verdict(modified_task, search_result[0], seed) not in (verdict, None):
                return "effective"
            if run_search(modified_task, seed) != search_result:
                return "effective"
        if outcome == "refused":
            break
    return outcome


def classify_scenario_keys(scenario, rng):
    task = load_task(scenario.task, scenario.settings, unchecked=scenario.settings)
    search_defaults = {
        f"search.{key}": value for key, value in task.search.resolve_values().items()
    }
    search_defaults["auto.genome"] = "rules" if getattr(task, "uses_rules", False) else "tables"

    @functools.cache
    def get_baseline(seed):
        search_result = run_search(task, seed)
        return search_result, compute_verdict(task, search_result[0], seed)

    for key, schema_key, annotation, value in list_task_keys(task):
        if key.startswith(scenario.prefixes) and key not in EXEMPT_KEYS:
            value = search_defaults.get(key, value)
            literal_types = [t for t in find_types(annotation) if get_origin(t) is Literal]
            literals = [literal for t in literal_types for literal in get_args(t)]
            values = [other for other in mutate_value(value, literals) if other != value]
            rng.shuffle(values)
            yield key, schema_key, classify_key(task, key, values, get_baseline)


@pytest.mark.parametrize("kind", SCENARIOS)
def test_every_schema_key_changes_a_result_or_is_refused(kind):
    rng, scenarios = random.Random(0), SCENARIOS[kind]
    ignored_keys, effective_keys = [], set()
    for index, scenario in enumerate(scenarios):
        for key, schema_key, outcome in classify_scenario_keys(scenario, rng):
            if outcome == "ignored":
                ignored_keys.append(f"{key} in scenario {index}")
            elif outcome == "effective":
                effective_keys.add(schema_key)
    schema_keys = set(list_schema_keys(type(load_task(scenarios[0].task))))
    assert (ignored_keys, sorted(schema_keys - effective_keys - EXEMPT_KEYS)) == ([], [])
