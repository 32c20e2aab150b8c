"""The keys of a robot task that have no effect, each with the reason that the loader reports."""

from collections.abc import Collection, Iterator, Mapping

from bn_trainer.objective.schema import Objective
from bn_trainer.objective.term import TaskContext
from bn_trainer.schema.floor_assumptions import FloorAssumptions
from bn_trainer.schema.proof import ProofSettings
from bn_trainer.schema.robot_defaults import RULE_BIAS, TABLE_SEARCH_KEYS
from bn_trainer.schema.robot_settings import Check, Stage, Training
from epuck_sim.robot.error_model import ErrorModel
from epuck_sim.sensors.registry import SENSOR_MODELS
from epuck_sim.trials import Start

type _Condition = tuple[object, list[str], str]
"""If the first value is true, the keys have no effect for the given reason."""

_SENSOR_ERRORS = {
    sense: [f"errors.{key}" for key in model.error_keys] for sense, model in SENSOR_MODELS.items()
}
_WHEEL_ERRORS = ["errors.wheel_gain", "errors.wheel_noise", "errors.axle"]


def list_search_conditions(
    task: TaskContext, algorithm: str, training: Training, stages: Collection[Stage]
) -> Iterator[_Condition]:
    yield algorithm == "auto", ["training"], "the algorithm is auto, which samples its own trials"
    yield algorithm != "auto", ["auto"], f"the algorithm is {algorithm}, not auto"
    single_trial_keys = ["training.aggregate", "training.opposites"]
    yield training.trials == 1, single_trial_keys, "training.trials is 1"
    for index in range(len(training.starts)):
        is_unused = index * (1 + training.opposites) >= training.trials
        yield is_unused, [f"training.starts.{index}"], f"training.trials is {training.trials}"
    all_sized = stages and all(stage.nodes for stage in stages)
    yield all_sized, ["network.nodes"], "every stage in auto.stages states its `nodes`"
    for name in task.coupling.inputs:
        is_unused = bool(stages) and not any(name in stage.inputs for stage in stages)
        yield is_unused, [f"coupling.inputs.{name}"], "no stage in auto.stages has this input"


def list_genome_conditions(bias: object, has_tables: bool) -> Iterator[_Condition]:
    keys = [f"search.{key}" for key in TABLE_SEARCH_KEYS] + ["network.bias"] * (bias != RULE_BIAS)
    yield not has_tables, keys, "auto.genome is rules, which has no random tables"


def list_check_conditions(
    check: Check, proof: ProofSettings, floors: FloorAssumptions | None
) -> Iterator[_Condition]:
    yield not check.pybullet_trials, ["check.pybullet_share"], "check.pybullet_trials is 0"
    led_proof_keys = ["proof.stripe_ticks", "proof.misread", "proof.flicker"]
    yield not floors, led_proof_keys, "the task has no `led_rule` in a corridor of stripes alone"
    is_overridden = floors and proof.stripe_ticks not in (None, floors.stripe_ticks)
    yield is_overridden, ["proof.stripe_ticks"], "a stripe lasts over 2 * proof.misread ticks"
    yield floors and not floors.misread, ["proof.flicker"], "proof.misread is 0"
    yield not (floors or proof.properties), ["auto.prove"], "the task has no claim to prove"


def list_score_conditions(has_score: bool, algorithm: str) -> Iterator[_Condition]:
    yield not has_score, ["check.score"], "no term has a score"
    keys = ["auto.trials", "auto.screening", "auto.margin", "auto.prove", "search.patience"]
    yield has_score and algorithm == "auto", keys, "`auto` maximises a score"


def list_term_conditions(
    task: TaskContext, objective: Objective, checked_terms: Collection[str], has_stages: bool
) -> Iterator[_Condition]:
    goals = objective.goals
    yield not goals, ["objective.stop_at_goal"], "the objective has no goal term"
    ends_at_exit = goals == {"exit"} or ("exit" in goals and not has_stages)
    yield ends_at_exit, ["objective.stop_at_goal"], "every episode ends at the corridor's exit"
    yield "stop" in goals and not has_stages, ["objective.stop_at_goal"], "`stop` ends the episode"
    for name, term in objective.terms.items():
        for key, reason in term.explain_unused_keys(task, name in checked_terms).items():
            yield True, [f"objective.{name}.{key}"], reason


def list_world_conditions(task: TaskContext, starts: Mapping[str, Start]) -> Iterator[_Condition]:
    arena, coupling, is_alone = task.arena, task.coupling, task.robot_count == 1
    no_solids = is_alone and not arena.max_solid_count
    unscaled_keys = "scale", "preset", "packet_range", "proximity_ring", "friction"
    scaled_keys = [f"errors.{key}" for key in ErrorModel.model_fields if key not in unscaled_keys]
    yield is_alone, [*_SENSOR_ERRORS["neighbours"], "errors.friction"], "there is one robot"
    yield not task.errors.scale, [*scaled_keys, "auto.margin"], "errors.scale is 0"
    no_wheels = not any(output.wheel for output in coupling.outputs.values())
    yield no_wheels, _WHEEL_ERRORS, "no output drives a wheel"
    for sense, keys in _SENSOR_ERRORS.items():
        yield not coupling.list_used_sensors(sense), keys, f"the coupling has no {sense} input"
    shading_keys = [f"arena.lamps.{index}.above_walls" for index in range(len(arena.lamps))]
    yield no_solids, _SENSOR_ERRORS["proximity"] + shading_keys, "the arena has no wall or obstacle"
    yield not arena.lamps, _SENSOR_ERRORS["light"], "the arena has no lamp"
    is_plain = not (arena.stripes or arena.patches or arena.lines)
    yield is_plain, ["errors.ground_spot"], "the floor has one colour"
    for key, start in starts.items():
        yield not any(start.distance_range), [f"{key}.bearing"], f"{key}.distance is 0"
        yield no_solids, [f"{key}.gap"], "the arena has no wall or obstacle"
    for key, figure in arena.figures.items():
        yield figure.radius, [f"arena.{key}.angle"], "the shape is a disc"
    yield not any(map(arena.is_sampled, arena.obstacles)), ["arena.gap"], "no obstacle has a range"
    for name, output in coupling.outputs.items():
        yield output.leds, [f"coupling.outputs.{name}.speeds"], "the output drives LEDs"
