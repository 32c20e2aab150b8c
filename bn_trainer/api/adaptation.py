"""`adapt`: online adaptation on a simulated robot."""

import math
import numbers
import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bn_controller.adaptation.controller import DEFAULT_METHOD, SENSOR_INPUTS, AdaptiveController
from bn_controller.common.schema import InputError, require_type
from bn_controller.common.signals import stop_on_signals
from bn_controller.controller import Controller
from bn_controller.coupling import Coupling
from bn_controller.network import Network, Rule, resolve_bias, sample_rules
from bn_trainer.api.arguments import validate_arguments
from bn_trainer.api.evaluation import ControllerSource, load_controller, refuse_settings
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.core.results import EvaluationResult
from bn_trainer.episodes.adaptation import Epoch, run_adaptation
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.runner import evaluate_policy
from bn_trainer.optimisation.initial_networks import build_input_rules
from bn_trainer.schema.loader import TaskSource, load_task
from bn_trainer.schema.robot import RobotTaskSchema, require_robot_task
from bn_trainer.schema.task import Task
from bn_trainer.storage.output_directory import OutputDirectory
from bn_trainer.tasks.run import encode_origin

RANDOM, MAX_MINUTES = "random", 100_000
_RANDOM_NETWORK = {"nodes": 100, "k": 3, "bias": 0.79}
_FRESH_TRIAL_COUNT = 100


class _AdaptationDirectory(OutputDirectory):
    FILE_NAMES = "controller.json", "epochs.csv"


@dataclass(frozen=True)
class Adaptation:
    controller: Controller
    epochs: list[Epoch]
    before: EvaluationResult
    after: EvaluationResult
    """On fresh trials, with every fault from their start, and without the reflex."""
    is_finished: bool
    directory: Path | None = None

    @property
    def epoch_scores(self) -> list[float]:
        return [epoch.score for epoch in self.epochs]


def adapt(
    controller: ControllerSource,
    task: TaskSource | None = None,
    *,
    minutes: float = 20,
    seed: int = 0,
    method: str = DEFAULT_METHOD,
    settings: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    stop: threading.Event | None = None,
) -> Adaptation:
    """Adapt `controller`, or the network "random", for `minutes` of robot time; save it in `out`.

    `task` defaults to the controller's own if that has the term `navigate`, else to `navigation`.
    """
    require_type("minutes", minutes, numbers.Real, "a number")
    if not 0 < minutes <= MAX_MINUTES:
        raise InputError(f"minutes: expected over 0 and up to {MAX_MINUTES:,}, not {minutes}")
    reason = "adapt runs its own search and no verdict"
    refuse_settings(settings, ("search", "auto", "training", "check", "proof", "initial"), reason)
    initial = None if str(controller) == RANDOM else load_controller(controller)
    if initial:
        refuse_settings(settings, RobotTaskSchema.TRAINING_ONLY_KEYS, "the controller has its own")
        if method == "rewiring":
            raise InputError(f"method: rewiring starts from a random network; adapt `{RANDOM}`")
        own_task = initial.origin.get("task")
        if not task and isinstance(own_task, dict) and "navigate" in own_task.get("objective", ()):
            task = own_task
        loaded_task = load_task(task or "navigation", settings)
    else:
        overrides = {"search": {"algorithm": "sd"}, "network": _RANDOM_NETWORK}
        loaded_task = load_task(load_task(task or "navigation", overrides), settings)
    loaded_task, options = validate_arguments(loaded_task, seed, "kinematic", 1, None, stop)
    robot_task = require_adaptable_task(loaded_task)
    initial = initial or build_random_controller(robot_task, seed)
    adaptive = AdaptiveController(initial, method, seed)
    with _AdaptationDirectory.create(out, "adapt") as directory, stop_on_signals(options.stop):
        result = run_online_search(robot_task, adaptive, minutes, seed, options)
        directory.write_text("controller.json", result.controller.to_json())
        rows = ((round(tick * initial.tick, 6), *scores) for tick, *scores in result.epochs)
        directory.write_csv("epochs.csv", ("seconds", "score", "sensed_score"), rows)
    return replace(result, directory=directory.path)


def require_adaptable_task(task: Task) -> RobotTaskSchema:
    robot_task = require_robot_task(task)
    if {*robot_task.term_names} - {"no_contact"} != {"navigate"} or robot_task.robot_count > 1:
        raise InputError(f"{task.name}: adaptation needs one robot, and the objective `navigate`")
    return robot_task


def build_random_controller(task: RobotTaskSchema, seed: int) -> Controller:
    """As published: the sensors overwrite the first nodes, and the last have the bias 0.5."""
    settings, rng = task.table_settings, RandomStream.NETWORK.create_generator(seed)
    inputs = {f"near_{index}": entry for index, entry in enumerate(SENSOR_INPUTS)}
    coupling = Coupling(inputs=inputs, outputs=task.coupling.outputs)
    hidden = [f"x{index}" for index in range(settings.nodes - len(coupling.outputs))]
    if len(hidden) < len(inputs):
        raise InputError(f"network.nodes: give at least {len(inputs) + len(coupling.outputs)}")
    names = [*hidden, *coupling.outputs]
    rules = sample_rules(hidden, names, settings.k, resolve_bias(settings.bias, settings.k), rng)
    rules |= sample_rules(list(coupling.outputs), names, settings.k, 0.5, rng)
    replacements = dict(zip(hidden, inputs, strict=False))
    for name, (sources, table) in rules.items():
        rules[name] = Rule(tuple(replacements.get(source, source) for source in sources), table)
    return Controller(Network(build_input_rules(coupling) | rules), coupling, task.tick)


def run_online_search(
    task: RobotTaskSchema,
    controller: AdaptiveController,
    minutes: float,
    seed: int,
    options: ExecutionOptions,
) -> Adaptation:
    """Setting `options.stop` ends it early. No file is written."""
    task = task.replace_tick(controller.tick)
    faults = [fault.model_copy(update={"at": 0}) for fault in task.faults or ()]
    # The score is relative to the controller's own top speed.
    fresh_task = task.model_copy(update={"faults": faults, "coupling": controller.coupling})
    arguments = _FRESH_TRIAL_COUNT, RandomStream.EVALUATION, seed, ExecutionOptions()
    before = evaluate_policy(fresh_task, controller.build_incumbent(), *arguments)
    trials, epochs = task.sample_trials(1, RandomStream.SEARCH.create_generator(seed)), []
    tick_count = math.ceil(round(60 * minutes / task.tick, 6))
    for epoch in run_adaptation(controller, EpisodeConfig.from_task(task), trials, tick_count):
        epochs.append(epoch)
        if options.stop.is_set():
            break
    incumbent = controller.build_incumbent()
    incumbent.origin = encode_origin(task, int(seed), options.backend)
    after = evaluate_policy(fresh_task, incumbent, *arguments)
    return Adaptation(incumbent, epochs, before, after, not options.stop.is_set())
