"""Robot tasks, as training and evaluation see them."""

import math
from dataclasses import replace
from typing import Any

from bn_controller.bnet import get_network
from bn_controller.common.schema import InputError
from bn_controller.controller import Controller
from bn_controller.coupling import Coupling
from bn_controller.network import Network, resolve_bias
from bn_controller.search.engine import Search
from bn_trainer.automata.dead_ends import has_dead_end
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.policy import ResolvedPolicy
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.core.results import EvaluationResult, Verdict
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.runner import (
    DEFAULT_TRIAL_COUNTS,
    EpisodeRunner,
    evaluate_policy,
    run_trials,
)
from bn_trainer.episodes.state_usage import measure_state_usage
from bn_trainer.fitness.robot import RobotFitness
from bn_trainer.optimisation.initial_networks import (
    build_controller,
    build_input_rules,
    create_subnetwork,
)
from bn_trainer.optimisation.optimiser import Improvement, Optimiser, SingleSearch
from bn_trainer.schema.robot import RobotTaskSchema
from bn_trainer.tasks.ablation import measure_ablation
from bn_trainer.tasks.diagnosis import DEAD_END_DIAGNOSIS, diagnose_failures
from bn_trainer.tasks.feasibility import validate_feasibility
from bn_trainer.tasks.kind import TaskKind
from bn_trainer.tasks.scores import diagnose_score, run_comparisons
from bn_trainer.verification.claims import prove_claims
from epuck_sim.backends.registry import validate_backend
from epuck_sim.trials import TrialBatch

MIN_CHECK_SHARE = 0.5


class RobotTaskKind(TaskKind[RobotTaskSchema]):
    def create_search(self, seed: int) -> Search:
        rng = RandomStream.NETWORK.create_generator(seed)
        stage = self.task.build_whole_stage()
        subnetwork = create_subnetwork(self.task, stage, (), rng, self.task.initial)
        network = Network(build_input_rules(self.task.coupling) | subnetwork)
        bias = resolve_bias(self.task.network.bias, self.task.network.k)
        return Search(network, list(subnetwork), network.names, self.task.search, bias, rng)

    def create_fitness(self, seed: int, options: ExecutionOptions) -> RobotFitness:
        controller = self.build_controller(self.create_search(seed).initial_network)
        runner = EpisodeRunner(EpisodeConfig.from_task(self.task), controller, options)
        trials = self.get_training_trials(seed)
        return RobotFitness(runner, trials, use_worst=self.task.training.aggregate == "worst")

    def create_optimiser(self, seed: int, options: ExecutionOptions) -> Optimiser:
        if self.task.search.algorithm == "auto" and self.task.has_score:
            from bn_trainer.optimisation.score_search import ScoreOptimiser

            return ScoreOptimiser(self.task, seed, options)
        if self.task.search.algorithm == "auto":
            from bn_trainer.optimisation.auto import AutoOptimiser  # `evaluate` starts faster

            return AutoOptimiser(self.task, seed, options)
        return super().create_optimiser(seed, options)

    def build_controller(self, network: Network) -> Controller:
        return build_controller(self.task, network.rules)

    def evaluate_controller(
        self, controller: Controller, trial_count: int | None, seed: int, options: ExecutionOptions
    ) -> EvaluationResult:
        task = self.task.replace_tick(controller.tick)
        trial_count = trial_count or DEFAULT_TRIAL_COUNTS[options.backend]
        return evaluate_policy(
            task, controller, trial_count, RandomStream.EVALUATION, seed, options
        )

    def run_checks(
        self, controller: ResolvedPolicy, seed: int, options: ExecutionOptions
    ) -> tuple[dict[str, EvaluationResult], list[str]]:
        """Return the verdict's results by name, and sentences on those that fall short."""
        check = self.task.check
        trial_counts = {"kinematic": check.trials, "pybullet": check.pybullet_trials}
        shares = {"kinematic": check.share, "pybullet": check.pybullet_share}
        results = {}
        for backend, trial_count in trial_counts.items():
            if trial_count:
                arguments = RandomStream.VERDICT, seed, replace(options, backend=backend)
                results[backend] = evaluate_policy(self.task, controller, trial_count, *arguments)
        failed_checks = {n: r for n, r in results.items() if r.success_rate < shares[n]}
        diagnosis = list(diagnose_failures(self.task, failed_checks))
        if self.task.has_score:
            results |= run_comparisons(self.task, controller, seed, options)
            diagnosis += diagnose_score(self.task, results)
        return results, diagnosis

    def compute_verdict(
        self, controller: Controller, seed: int, options: ExecutionOptions
    ) -> Verdict:
        results, diagnosis = self.run_checks(controller, seed, options)
        proofs = prove_claims(controller, self.task)
        refuted = any(proof.outcome == "refuted" for proof in proofs)
        ablation = measure_ablation(self.task, controller, seed, options)
        if self.task.forbids_dead_ends and has_dead_end(controller):
            diagnosis.append(DEAD_END_DIAGNOSIS)
        return Verdict(not (diagnosis or refuted), results, proofs, ablation, diagnosis)

    def recompute_errors(self, optimiser: Optimiser, seed: int, options: ExecutionOptions) -> None:
        def compute_error(network: Network) -> float:
            return self.compute_training_error(self.build_controller(network), seed, options)

        # `auto` stores no such errors: each of its restarts has a new training set.
        if isinstance(optimiser, SingleSearch) and optimiser.history:
            error = compute_error(optimiser.best_network)
            if not math.isclose(error, optimiser.error):
                optimiser.search.recompute_errors(compute_error)
                optimiser.history.append(Improvement(optimiser.evaluation_count, error))

    def compute_interim_results(
        self, controller: Controller, seed: int, options: ExecutionOptions
    ) -> dict[str, EvaluationResult]:
        """Without PyBullet, proofs or the verdict's trials."""
        trial_count = min(self.task.check.trials, DEFAULT_TRIAL_COUNTS["kinematic"])
        options = replace(options, backend="kinematic")
        return {"kinematic": self.evaluate_controller(controller, trial_count, seed, options)}

    def compute_training_error(
        self, controller: ResolvedPolicy, seed: int, options: ExecutionOptions
    ) -> float:
        config, trials = EpisodeConfig.from_task(self.task), self.get_training_trials(seed)
        errors = run_trials(config, controller, trials, replace(options, jobs=1))["error"]
        return float(errors.max() if self.task.training.aggregate == "worst" else errors.mean())

    @property
    def minimises_fitness(self) -> bool:
        """`auto` trains stage by stage, on a training set that changes."""
        return self.task.search.algorithm != "auto"

    def measure_network(self, network: Network, seed: int) -> dict[str, float | None]:
        controller, trials = self.build_controller(network), self.get_training_trials(seed)
        usage = measure_state_usage(self.task, controller, trials)
        usage_measures = {"visited_states": usage.visited_states, "complexity": usage.complexity}
        return usage_measures | super().measure_network(network, seed)

    def get_training_trials(self, seed: int) -> TrialBatch:
        return self.task.sample_training_trials(RandomStream.SEARCH.create_generator(seed))

    def get_python_term_overrides(self) -> dict[str, Any]:
        if "python" in self.task.term_names:
            return {}
        changes: dict[str, Any] = {"objective.python": {}}
        if self.task.search.algorithm == "auto":  # which learns only from trials that fail
            if self.task.success.terms is not None:
                changes["success.terms"] = [*self.task.success.terms, "python"]
            if self.task.auto.stages:
                changes["auto.stages.0.terms"] = [*self.task.auto.stages[0].terms, "python"]
        return changes

    def get_initial_overrides(self, model: Network | Controller) -> dict[str, Any]:
        """A task without a coupling takes a controller's, and adds its own inputs and LEDs."""
        coupling, overrides = self.task.coupling, dict[str, Any]()
        if isinstance(model, Controller) and self.task.has_default_coupling:
            outputs = dict(coupling.outputs)
            if not model.coupling.outputs.items() <= outputs.items():
                has_leds = any(output.leds for output in model.coupling.outputs.values())
                outputs = {n: o for n, o in outputs.items() if o.leds and not has_leds}
            coupling = Coupling(
                inputs=coupling.inputs | model.coupling.inputs,
                outputs=outputs | model.coupling.outputs,
            )
            overrides["coupling"] = coupling.model_dump(mode="json", exclude_defaults=True)
            if self.task.uses_rules:  # a stated coupling has another default
                overrides["auto.genome"] = "rules"
        node_count = len({*get_network(model).names, *coupling.inputs, *coupling.outputs})
        if node_count > self.task.network.nodes:
            overrides["network.nodes"] = node_count
        return overrides

    def validate_training(self) -> None:
        check = self.task.check
        shares = {"share": check.share}
        if check.pybullet_trials:
            shares["pybullet_share"] = check.pybullet_share
        try:
            for key, share in shares.items():
                if share < MIN_CHECK_SHARE:
                    raise InputError(
                        f"check.{key}: {share:g} would accept a controller that fails most trials; "
                        f"give {MIN_CHECK_SHARE} to 1"
                    )
            validate_feasibility(self.task)
        except InputError as error:
            raise InputError(f"{self.task.name or 'task'}: {error}") from None
        if check.pybullet_trials:
            try:
                validate_backend("pybullet")
            except InputError as error:
                advice = "or set check.pybullet_trials=0 to train without it"
                raise InputError(f"{error}; {advice}") from None

    def validate_options(self, options: ExecutionOptions) -> None:
        validate_backend(options.backend)
        if "python" in self.task.term_names and not options.objective_function:
            raise InputError(
                f"{self.task.name}: objective.python: name the function with "
                "--objective FILE.py:NAME (in ROS, objective:=FILE.py:NAME)"
            )
