"""One stage of `auto`."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from bn_controller.controller import Controller
from bn_controller.network import Network, Rule
from bn_trainer.automata.alphabet import StateLimitError
from bn_trainer.automata.dead_ends import has_dead_end
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.runner import record_episodes
from bn_trainer.fitness.input_traces import InputTrace, build_input_trace, build_property_trace
from bn_trainer.optimisation.initial_networks import build_controller, build_input_rules
from bn_trainer.optimisation.led_network import build_led_rules
from bn_trainer.optimisation.training_set import TrainingSet
from bn_trainer.schema.floor_assumptions import FloorAssumptions
from bn_trainer.schema.robot import RobotTaskSchema
from bn_trainer.schema.robot_settings import Stage
from bn_trainer.verification.led_rule import find_led_counterexample
from bn_trainer.verification.properties import find_violation
from epuck_sim.trials import TrialBatch


@dataclass(frozen=True)
class StageContext:
    """A stage, and the frozen nodes of the earlier stages."""

    task: RobotTaskSchema
    index: int
    frozen: Mapping[str, Rule]

    @functools.cached_property
    def stage(self) -> Stage:
        stages = self.task.search_stages
        return stages[self.index] if stages else self.task.build_whole_stage()

    @property
    def config(self) -> EpisodeConfig:
        config = EpisodeConfig.from_task(self.task, self.index if self.task.search_stages else None)
        led_rule = config.objectives["led_rule"]
        if self.uses_input_traces:  # LED outputs cannot change the path
            led_rule["first_colour_required"] = False
        elif self.task.uses_rules and self.index < len(self.task.search_stages) - 1:
            # With no LED yet, the path must reach the first colour, and suit the best LEDs.
            led_rule["ideal_latency"] = led_rule["latency_ticks"]
            led_rule["is_active"] &= led_rule["first_colour_required"]
        return config

    @property
    def uses_input_traces(self) -> bool:
        outputs = (self.task.coupling.outputs[name] for name in self.stage.outputs)
        has_frozen_leds = any(
            o.leds for o in self.task.coupling.select_nodes(self.frozen).outputs.values()
        )
        return (
            self.stage.terms == ("led_rule",)
            and all(o.leds for o in outputs)
            and not has_frozen_leds
        )

    @property
    def initial_rules(self) -> Mapping[str, Rule] | None:
        """The network from which the first restart starts, if not a random one."""
        if self.task.initial or not self.uses_input_traces:
            return self.task.initial
        return build_led_rules(self.task, self.stage)

    def assemble_controller(self, subnetwork: Mapping[str, Rule]) -> Controller:
        """With every input node, so that symbols have the bits of the task's coupling."""
        rules = {**build_input_rules(self.task.coupling), **self.frozen, **subnetwork}
        return Controller(Network(rules), self.task.coupling.select_nodes(rules), self.task.tick)

    def build_controller(self, subnetwork: Mapping[str, Rule]) -> Controller:
        """As it would be saved."""
        return build_controller(self.task, self.assemble_controller(subnetwork).network.rules)

    def build_search_controller(self, subnetwork: Mapping[str, Rule]) -> Controller:
        """The smallest controller for the training set: input traces need no frozen nodes."""
        context = replace(self, frozen={}) if self.uses_input_traces else self
        return context.assemble_controller(subnetwork)

    @functools.cached_property
    def max_node_count(self) -> int:
        """With the inputs and the frozen nodes, and without the later stages' own nodes."""
        later_stages = self.task.search_stages[self.index + 1 :]
        return self.task.network.nodes - sum(map(self.task.count_stage_nodes, later_stages))

    def fits_node_limit(self, subnetwork: Mapping[str, Rule]) -> bool:
        node_count = len(self.task.coupling.inputs) + len(self.frozen) + len(subnetwork)
        if node_count <= self.max_node_count or not self.task.uses_rules:
            return True
        later_inputs = (stage.inputs for stage in self.task.search_stages[self.index + 1 :])
        names = {*self.build_controller(subnetwork).network.names}.union(*later_inputs)
        return len(names) <= self.max_node_count

    @property
    def forbids_dead_ends(self) -> bool:
        """Whether the task does, and this stage completes the wheels' outputs."""
        outputs = self.task.coupling.outputs
        wheels = {name for name in outputs if outputs[name].wheel} - self.frozen.keys()
        return self.task.forbids_dead_ends and bool(wheels) and wheels <= {*self.stage.outputs}

    def has_forbidden_dead_end(self, subnetwork: Mapping[str, Rule]) -> bool:
        return self.forbids_dead_ends and bool(has_dead_end(self.assemble_controller(subnetwork)))

    def build_training_set(
        self, trials: TrialBatch, subnetwork: Mapping[str, Rule], options: ExecutionOptions
    ) -> TrainingSet:
        """`trials`, or for an LED stage their input traces on `options.backend`."""
        if not self.uses_input_traces:
            return TrainingSet(trials)
        config = self.config
        config.objectives["led_rule"]["is_active"] = False  # so an episode survives a violation
        episodes = record_episodes(config, self.assemble_controller(subnetwork), trials, options)
        input_mask = sum(
            1 << i for i, name in enumerate(self.task.coupling.inputs) if name in self.stage.inputs
        )
        input_traces = [
            build_input_trace(episode.trajectory, episode.trial.robot_parameters.delay, input_mask)
            for episode in episodes
        ]
        return TrainingSet(trials.select_rows([]), input_traces)

    def find_counterexamples(self, controller: Controller) -> Iterator[InputTrace]:
        """An input trace for each claim of this stage that `controller` violates."""
        task, outputs = self.task, list(controller.coupling.outputs)
        if not task.auto.prove:
            return
        if self.uses_input_traces and (assumptions := FloorAssumptions.from_task(task)):
            with contextlib.suppress(StateLimitError):
                parameters = self.config.objective.led_rule
                if counterexample := find_led_counterexample(controller, parameters, assumptions):
                    yield build_input_trace(counterexample.trajectory, counterexample.delay, -1)
        for claim in task.proof.properties.values():
            names = set(claim.outputs)
            if names <= set(outputs) and names & set(self.stage.outputs):
                with contextlib.suppress(StateLimitError):
                    if violation := find_violation(controller, claim):
                        values = {outputs.index(n): value for n, value in violation.outputs.items()}
                        yield build_property_trace(violation.symbols, values)
