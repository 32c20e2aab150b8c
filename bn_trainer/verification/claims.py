"""Everything that a task claims of a controller, each proved, refuted or found too large."""

import itertools
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bn_controller.controller import Controller
from bn_controller.epuck import BODY_RADIUS
from bn_trainer.automata.alphabet import StateLimitError
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.results import Proof
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.runner import run_trials
from bn_trainer.objective.registry import FAILURE_CAUSES, TERMS
from bn_trainer.schema.floor_assumptions import FloorAssumptions, format_tick_count
from bn_trainer.schema.proof import Property
from bn_trainer.schema.robot import RobotTaskSchema
from bn_trainer.verification.led_rule import LedCounterexample, find_led_counterexample
from bn_trainer.verification.properties import find_violation
from epuck_sim.world.schema import COLOURS

_TRIAL_COUNT = 100


def prove_claims(controller: Controller, task: RobotTaskSchema) -> list[Proof]:
    """The LED rule, if the task has one over stripes, and then the task's properties."""
    task = task.model_copy(update={"tick": controller.tick, "coupling": controller.coupling})
    task.proof.validate_against(controller.coupling)
    proofs = [_prove_property(controller, *entry) for entry in task.proof.properties.items()]
    led_proofs = {}
    for variant in task.variant_tasks:
        floors = FloorAssumptions.from_task(variant)
        if floors and (key := (floors, variant.objective.led_rule)) not in led_proofs:
            led_proofs[key] = _prove_leds(controller, variant, floors)
    return [*led_proofs.values(), *proofs]


def _prove_leds(controller: Controller, task: RobotTaskSchema, floors: FloorAssumptions) -> Proof:
    rule = task.objective.led_rule
    assert rule
    claim = (
        f"the LEDs are on for at least {100 * rule.lit_at_least:.4g}% of the next stripe in the "
        f"cycle {', '.join(rule.sequence)}, and for under {100 * rule.lit_under:.4g}% of any other"
    )
    proof = Proof("LED rule", claim, "proved", floors.descriptions)
    if not any(output.leds for output in controller.coupling.outputs.values()):
        return replace(proof, outcome="refuted", detail=["No output drives the LEDs."])
    config = EpisodeConfig.from_task(task)
    try:
        counterexample = find_led_counterexample(controller, config.objective.led_rule, floors)
    except StateLimitError as error:
        return replace(proof, outcome="too large", detail=[f"The search stopped at {error}."])
    if counterexample is None:
        return proof
    symbols = counterexample.trajectory["symbol"].tolist()
    stripes = [(COLOURS[colour], ticks) for colour, ticks in counterexample.stripes]
    detail = [
        "Floor: " + ", ".join(f"{colour} for {ticks}" for colour, ticks in stripes) + " ticks.",
        _describe_inputs(controller, symbols),
        _describe_violation(counterexample),
    ]
    evidence = {"symbols": symbols, "stripes": stripes, "delay": counterexample.delay}
    trials = counterexample.sample_trials(task, _TRIAL_COUNT, np.random.default_rng(0))
    if trials.robot_parameters[0].x < task.arena.corridor_length - BODY_RADIUS:
        for name in TERMS:
            config.objective[name].is_required = name == "led_rule"
        failures = run_trials(config, controller, trials, ExecutionOptions())["failure"]
        violation_count = int(np.count_nonzero(failures == FAILURE_CAUSES.index("led_rule")))
        detail.append(
            f"On that floor, {violation_count} of {_TRIAL_COUNT} simulated robots break the rule."
        )
        evidence |= {"trials": _TRIAL_COUNT, "failures": violation_count}
    return replace(proof, outcome="refuted", detail=detail, counterexample=evidence)


def _describe_violation(counterexample: LedCounterexample) -> str:
    return (
        f"With a delay of {format_tick_count(counterexample.delay)}, the LEDs are on for "
        f"{counterexample.lit_ticks} of the last stripe's {counterexample.stripes[-1][1]}, "
        f"where they belong {'on' if counterexample.expected_lit else 'off'}."
    )


def _prove_property(controller: Controller, name: str, safety_property: Property) -> Proof:
    proof = Proof(name, safety_property.claim, "proved", ["The sensors read anything at any time."])
    try:
        violation = find_violation(controller, safety_property)
    except StateLimitError as error:
        return replace(proof, outcome="too large", detail=[f"The search stopped at {error}."])
    if violation is None:
        return proof
    symbols = violation.symbols.tolist()
    outputs = ", ".join(f"{output} = {value}" for output, value in violation.outputs.items())
    detail = [_describe_inputs(controller, symbols), f"The last tick gives {outputs}."]
    evidence = {"symbols": symbols, "outputs": violation.outputs}
    return replace(proof, outcome="refuted", detail=detail, counterexample=evidence)


def _describe_inputs(controller: Controller, symbols: Iterable[int]) -> str:
    runs = []
    for symbol, run in itertools.groupby(symbols):
        active_inputs = [
            name for bit, name in enumerate(controller.coupling.inputs) if symbol >> bit & 1
        ]
        runs.append(f"{' + '.join(active_inputs) or 'none'} for {len(list(run))}")
    return f"Inputs that are on: {', '.join(runs)} ticks."
