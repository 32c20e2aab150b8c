"""The schema of a robot task, and the trials and objective parameters derived from it."""

import contextlib
import itertools
import math
from collections.abc import Callable, Collection, Iterator
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr, model_validator

from bn_controller.common.schema import InputError, format_unknown_name
from bn_controller.controller import Tick
from bn_controller.coupling import Coupling
from bn_controller.epuck import MAX_SPEED
from bn_controller.network import Rule
from bn_trainer.objective.registry import TERMS
from bn_trainer.objective.schema import Objective, Success, find_disabled_terms
from bn_trainer.objective.scoring import ObjectiveParameters, build_term_parameters
from bn_trainer.objective.term import TaskContext
from bn_trainer.objective.zones import encode_point
from bn_trainer.schema import robot_defaults, robot_unused_keys
from bn_trainer.schema.floor_assumptions import FloorAssumptions
from bn_trainer.schema.overrides import find_prefix
from bn_trainer.schema.proof import ProofSettings
from bn_trainer.schema.robot_settings import AutoSettings, Check, Stage, Training
from bn_trainer.schema.starts import validate_start
from bn_trainer.schema.task import NetworkSettings, Task
from bn_trainer.schema.variants import Variant, sample_variant_trials
from epuck_sim.robot.error_model import MAX_FAULTS, ErrorModel
from epuck_sim.robot.faults import Fault, sample_faults
from epuck_sim.swarm import MAX_ROBOTS
from epuck_sim.swarm_starts import validate_swarm_start
from epuck_sim.trials import Start, TrialBatch
from epuck_sim.world.sampling import get_layer_sampler
from epuck_sim.world.schema import MAX_VARIANTS, Arena, Position

MAX_TICKS = 2_000_000


class RobotTaskSchema(Task):
    TRAINING_ONLY_KEYS = (
        "search",
        "initial",
        "auto",
        "training",
        "network",
        "coupling",
        "tick",
        "speed",
    )

    kind: Literal["robot"] = "robot"
    tick: Tick = 0.1
    arena: Arena
    start: Start
    robots: Annotated[int, Field(ge=1, le=MAX_ROBOTS)] | None = None
    """They all run one controller. None is 1, and is not saved."""
    speed: Annotated[float, Field(gt=0, le=MAX_SPEED)] | None = None
    """Of the wheels in the default coupling."""
    time_limit: Annotated[float, Field(gt=0)] | None = None
    """Seconds."""
    time_factor: Annotated[float, Field(gt=0, le=1e6)] | None = None
    """Or a multiple of the time that the straight path takes at top speed."""
    errors: ErrorModel = ErrorModel()
    faults: Annotated[tuple[Fault, ...], Field(max_length=MAX_FAULTS)] | None = None
    coupling: Coupling = Coupling()
    """If omitted, it follows from the arena."""
    objective: Objective
    success: Success = Success()
    training: Training = Training()
    auto: AutoSettings = AutoSettings()
    check: Check = Check()
    proof: ProofSettings = ProofSettings()
    variants: (
        Annotated[tuple[dict[str, Any], ...], Field(min_length=1, max_length=MAX_VARIANTS)] | None
    ) = None
    """Overrides with dotted keys. Each trial has one of them."""
    _variants: tuple[Variant, ...] = PrivateAttr(())

    @property
    def variant_tasks(self) -> list[Self]:
        """The task of each variant. Only there are `arena`, `start` and `objective` final."""
        if not self.variants:
            return [self]
        return [self.model_copy(update={**dict(v), "variants": None}) for v in self._variants]

    @property
    def robot_count(self) -> int:
        return self.robots or 1

    @property
    def has_score(self) -> bool:
        return any(TERMS[name].schema.HAS_SCORE for name in self.term_names)

    @property
    def uses_rules(self) -> bool:
        """Whether the search is over rules, for which `network` holds upper bounds."""
        return self.search.algorithm == "auto" and self.auto.genome == "rules"

    @property
    def term_names(self) -> list[str]:
        """The terms that any variant has."""
        return list({name: None for task in self.variant_tasks for name in task.objective.terms})

    @property
    def sampled_shape_count(self) -> int:
        """An upper bound on the shapes that one trial does not share with others."""
        arenas = [t.arena for t in self.variant_tasks if get_layer_sampler(t.arena).is_active]
        return max(
            (a.max_shape_count + len(a.zone_names) + len(a.lamps) for a in arenas), default=0
        )

    @property
    def has_default_coupling(self) -> bool:
        return self.coupling == self._build_offered_coupling()

    @property
    def selects_coupling(self) -> bool:
        """Whether a controller keeps only the inputs and outputs that it uses."""
        if self.search.algorithm != "auto" or "python" in self.term_names:
            return False  # a Python term may read the bits of symbols
        # `--initial` adds a controller's coupling to the offered one.
        offered_names = self._build_offered_coupling().inputs.keys()
        is_extended = bool(self.initial) and offered_names <= self.coupling.inputs.keys()
        return is_extended or self.has_default_coupling

    def _build_offered_coupling(self) -> Coupling:
        variants = self._variants or [self._base_variant]
        return robot_defaults.build_offered_coupling(variants, self.robot_count, self.speed)

    @property
    def _base_variant(self) -> Variant:
        return Variant.model_construct(arena=self.arena, start=self.start, objective=self.objective)

    def replace_tick(self, tick: float) -> Self:
        """The same task for a controller with a tick of its own."""
        return self.model_copy(update={"tick": tick})

    def sample_trials(
        self, count: int, rng: np.random.Generator, scale: float = 1, start: Start | None = None
    ) -> TrialBatch:
        """Random trials, with the task's errors multiplied by `scale`."""
        errors = self.errors.model_copy(update={"scale": self.errors.scale * scale})
        settings = [(task.arena, start or task.start) for task in self.variant_tasks]
        trials = sample_variant_trials(settings, errors, self.robot_count, count, rng)
        if self.faults:
            robots = np.c_[trials.robot_parameters] if trials.swarms is None else trials.swarms
            sample_faults(robots, self.faults, rng)
            trials.robot_parameters[:] = robots[:, 0]
        return trials

    def sample_training_trials(self, rng: np.random.Generator) -> TrialBatch:
        starts, repeat_count = self.training.starts or (None,), 1 + self.training.opposites
        distinct_count = -(-self.training.trials // repeat_count)
        oversampling = 1 if self.sampled_shape_count or self.robot_count > 1 else 20
        pools = [
            self.sample_trials(oversampling * -(-distinct_count // len(starts)), rng, start=start)
            for start in starts
        ]
        rows = [_list_distinct_first(pool) for pool in pools]
        pool_indices = [divmod(i, len(starts)) for i in range(distinct_count)]
        trials = TrialBatch.concatenate_batches(
            *(pools[j].select_rows([rows[j][i]] * repeat_count) for i, j in pool_indices)
        )
        if self.training.opposites:
            trials.robot_parameters["heading"][1::2] += math.pi
            if trials.swarms is not None:
                trials.swarms["heading"][1::2] += math.pi
        return trials.select_rows(slice(self.training.trials))

    def build_objective_parameters(self, stage_index: int | None = None) -> ObjectiveParameters:
        """A stage scores and requires its own terms; those of earlier stages still end episodes."""
        terms, error_below = self.objective.terms, self.success.error_below
        scored: Collection[str] = terms
        required = self.required_terms
        if stage_index is not None:
            stages = self.search_stages[: stage_index + 1]
            terms = {name: terms[name] for s in stages for name in s.terms if name in terms}
            scored, required, error_below = stages[-1].terms, stages[-1].terms, None
        parameters = build_term_parameters(self.context, terms, scored, required)
        parameters.error_below = error_below or math.inf
        parameters.has_corridor = bool(self.arena.corridor)
        parameters.tick_limit, parameters.ticks_per_metre = self.tick_limit, self._ticks_per_metre
        target = encode_point(self.arena, self._target)
        parameters.target_zone, parameters.target_x, parameters.target_y = target
        return parameters

    def list_replaced_keys(self) -> list[str]:
        variants = self.variants or ()
        keys = dict.fromkeys(key for overrides in variants for key in overrides)
        return [key for key in keys if all(find_prefix(key, overrides) for overrides in variants)]

    def find_unused_keys(self) -> dict[str, str]:
        """A key of the task is unused if each variant replaces it or has no use for it."""
        if not self.variants:
            return self._find_own_unused_keys()
        reasons: dict[str, str] = {}
        candidates: dict[str, str] = {}
        unused_keys = []
        for index, task in enumerate(self.variant_tasks):
            own_reasons = task.find_unused_keys()
            reasons |= {f"variants.{index}.{key}": text for key, text in own_reasons.items()}
            candidates |= own_reasons
            unused_keys.append([*own_reasons, *self.variants[index]])
        candidates |= dict.fromkeys(self.list_replaced_keys(), "every variant replaces it")
        return reasons | {
            key: reason
            for key, reason in candidates.items()
            if all(find_prefix(key, keys) for keys in unused_keys)
        }

    def _find_own_unused_keys(self) -> dict[str, str]:
        context, stages = self.context, self.auto.stages
        checked_terms = {*self.required_terms, *(name for stage in stages for name in stage.terms)}
        conditions = itertools.chain(
            robot_unused_keys.list_search_conditions(
                context, self.search.algorithm, self.training, self.active_stages
            ),
            robot_unused_keys.list_genome_conditions(
                self.network.bias, bool(not self.uses_rules or self.search_stages or self.initial)
            ),
            robot_unused_keys.list_check_conditions(
                self.check, self.proof, FloorAssumptions.from_task(self)
            ),
            robot_unused_keys.list_term_conditions(
                context, self.objective, checked_terms, bool(stages)
            ),
            robot_unused_keys.list_world_conditions(context, self.starts),
            robot_unused_keys.list_score_conditions(self.has_score, self.search.algorithm),
            [(self.speed and not self.has_default_coupling, ["speed"], "`coupling` is stated")],
        )
        reasons: dict[str, str] = {}
        for is_unused, keys, reason in conditions:
            if is_unused:
                reasons = dict.fromkeys(keys, reason) | reasons
        return reasons

    @property
    def context(self) -> TaskContext:
        sections, objective = (self.arena, self.errors, self.coupling, self.tick), self.objective
        limits = self.tick_limit, self.top_speed, self.max_speed
        goals = bool(objective.goals), objective.stop_at_goal
        return TaskContext(*sections, *limits, *goals, self.robot_count)

    @property
    def table_settings(self) -> NetworkSettings:
        """The in-degree and bias of random tables. With rules, `network` holds upper bounds."""
        if not self.uses_rules:
            return self.network
        return self.network.model_copy(update={"k": min(self.network.k, robot_defaults.TABLE_K)})

    @property
    def forbids_dead_ends(self) -> bool:
        """Only `auto` can search for a network without them."""
        return self.search.algorithm == "auto" and not ("stop" in self.term_names or self.has_score)

    def build_whole_stage(self) -> Stage:
        inputs, outputs = tuple(self.coupling.inputs), tuple(self.coupling.outputs)
        return Stage(name="search", inputs=inputs, outputs=outputs, terms=tuple(self.term_names))

    def count_stage_nodes(self, stage: Stage) -> int:
        stages = self.search_stages if self.uses_rules else self.active_stages
        stated_node_count = sum(other.nodes or 0 for other in stages)
        return stage.nodes or self.network.nodes - len(self.coupling.inputs) - stated_node_count

    @property
    def tick_limit(self) -> int:
        """The maximum length of an episode, from any start."""
        if self.time_limit:
            return max(round(self.time_limit / self.tick), 1)
        if self.variants:
            return max(task.tick_limit for task in self.variant_tasks)
        if self.arena.corridor and not (self.start.x or self.start.origin):
            return math.ceil(
                (self.arena.corridor_length + self.start.distance_range[1]) * self._ticks_per_metre
            )
        max_distance = max(
            self._compute_max_norm((s.x or (0, 0), s.y))
            + _get_max_magnitude(s.distance_range)
            + (self._compute_max_norm(s.origin) if s.origin else 0)
            for s in self.starts.values()
        )
        return math.ceil(
            (max_distance + self._compute_max_norm(self._target) + self.arena.corridor_length)
            * self._ticks_per_metre
        )

    def _compute_max_norm(self, point: Position) -> float:
        return math.hypot(*map(_get_max_magnitude, self.arena.get_point_ranges(point)))

    @property
    def starts(self) -> dict[str, Start]:
        """Every start, by its key."""
        training_starts = enumerate(self.training.starts)
        return {"start": self.start} | {f"training.starts.{i}": s for i, s in training_starts}

    @property
    def active_stages(self) -> tuple[Stage, ...]:
        return self.auto.stages if self.search.algorithm == "auto" else ()

    @property
    def search_stages(self) -> tuple[Stage, ...]:
        """The stated stages of `auto`, or those that a search over rules derives."""
        rules = {task.objective.led_rule for task in self.variant_tasks}
        is_strict = {*self.term_names} <= {*self.required_terms} and not self.success.error_below
        if self.uses_rules and is_strict and not self.has_score and len(rules) == 1 and all(rules):
            return robot_defaults.derive_led_stages(self.coupling, self.term_names, self.network)
        return self.auto.stages

    def get_speed_range(self, wheel: str) -> tuple[float, float]:
        """The lowest and the highest speed that the coupling can command for `wheel`."""
        speeds = [o.speeds for o in self.coupling.outputs.values() if o.wheel == wheel]
        return max(sum(map(min, speeds)), -MAX_SPEED), min(sum(map(max, speeds)), MAX_SPEED)

    @property
    def top_speed(self) -> float:
        """The highest speed at which the coupling can drive straight ahead."""
        return min(self.get_speed_range(wheel)[1] for wheel in ("left", "right"))

    @property
    def max_speed(self) -> float:
        """An upper bound on the centre's mean speed in any direction, with wheel errors."""
        speeds = np.mean([self.get_speed_range(wheel) for wheel in ("left", "right")], axis=0)
        gain = 1 + self.errors.scale * (self.errors.wheel_gain + self.errors.wheel_noise)
        return float(gain * np.abs(speeds).max())

    @property
    def _target(self) -> Position:
        """The point to which `time_factor` measures the straight path, outside a corridor."""
        return self.objective.reach.point if self.objective.reach else ((0, 0), (0, 0))

    @property
    def _ticks_per_metre(self) -> float:
        return self.time_factor / self.top_speed / self.tick if self.time_factor else 0

    @property
    def required_terms(self) -> Collection[str]:
        return self.term_names if self.success.terms is None else self.success.terms

    @model_validator(mode="before")
    @classmethod
    def _remove_disabled_terms(cls, data: Any) -> Any:
        """A term that is `off` also leaves `success.terms` and every stage's `terms`."""
        match data:
            case {"objective": dict(objective)} if disabled_terms := find_disabled_terms(objective):
                data = dict(data)
            case _:
                return data
        if "success" in data:
            data["success"] = _remove_terms(data["success"], disabled_terms)
        match data.get("auto"):
            case {"stages": list(stages)} as auto:
                stages = [_remove_terms(stage, disabled_terms) for stage in stages]
                # A stage with no term left cannot be trained, so the network becomes one stage.
                is_valid = all(stage["terms"] for stage in stages if _has_terms(stage))
                data["auto"] = {**auto, "stages": stages if is_valid else []}
        return data

    @model_validator(mode="wrap")
    @classmethod
    def _complete_task(cls, data: Any, parse_task: Callable[[Any], Self]) -> Self:
        """Parse the variants, fill in the defaults that depend on them, and validate the result."""
        if not isinstance(data, dict):
            return parse_task(data)
        task = parse_task(robot_defaults.fill_genome_defaults(data))
        task._variants = variants = tuple(
            task._base_variant.apply_overrides(overrides, f"variants.{index}")
            for index, overrides in enumerate(task.variants or ())
        )
        if task.uses_rules and task.has_score:
            task = parse_task(robot_defaults.fill_genome_defaults(data, has_score=True))
            task._variants = variants
        if "coupling" not in data:
            task = task.model_copy(update={"coupling": task._build_offered_coupling()})
        if "nodes" not in task.network.model_fields_set:
            nodes = max(
                task.network.nodes, task._coupled_node_count + robot_defaults.MIN_HIDDEN_NODES
            )
            task = task.model_copy(
                update={"network": task.network.model_copy(update={"nodes": nodes})}
            )
        task._validate_task()
        return task

    @property
    def _coupled_node_count(self) -> int:
        return len(self.coupling.inputs) + len(self.coupling.outputs)

    def _validate_task(self) -> None:
        for index, task in enumerate(self.variant_tasks):
            with self.locate_errors(index):
                task._validate_variant()
        _validate_names("success.terms", "term", self.success.terms or (), self.term_names)
        if self.has_score and self.search.algorithm == "auto" and not self.uses_rules:
            raise ValueError(
                "auto.genome: for a score, `auto` searches only rules; set it to rules"
            )
        self._validate_stages()
        self.proof.validate_against(self.coupling)
        if not self.coupling.outputs:
            raise ValueError("coupling.outputs: give at least one")
        self._validate_initial_nodes()
        if self.uses_rules and self._coupled_node_count > robot_defaults.MAX_COUPLED_NODES:
            raise ValueError(
                f"coupling: rules take at most {robot_defaults.MAX_COUPLED_NODES} inputs and "
                "outputs; remove some, or set auto.genome to tables"
            )
        if self.network.nodes < self._coupled_node_count and not (
            self.uses_rules and self.selects_coupling
        ):
            raise ValueError(
                f"network.nodes: the coupling alone needs {self._coupled_node_count}; "
                "give that or more"
            )

    def _validate_initial_nodes(self) -> None:
        if not self.initial:
            return
        inputs, outputs = list(self.coupling.inputs), list(self.coupling.outputs)
        if self.initial.keys().isdisjoint(outputs):
            raise ValueError(f"initial: no node has an output's name: {', '.join(outputs)}")
        for name, rule in self.initial.items():
            if rule == Rule.create_identity(name) and name not in outputs:
                _validate_names("initial", "input", [name], inputs)
        if len(self.initial) > self.network.nodes:
            raise ValueError(f"network.nodes: `initial` alone has {len(self.initial)} nodes")

    @contextlib.contextmanager
    def locate_errors(self, variant: int) -> Iterator[None]:
        """Prefix an error's message with the key of `variant`, if the task has variants."""
        try:
            yield
        except ValueError as error:
            raise InputError(f"variants.{variant}: " * bool(self.variants) + str(error)) from None

    def _validate_variant(self) -> None:
        get_layer_sampler(self.arena).validate_gap()
        for key, start in self.starts.items():
            try:
                validate_start(self.arena, start)
                if self.robot_count > 1:
                    validate_swarm_start(self.arena, start, self.robot_count)
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from None
        if self.objective.reach and isinstance(self._target, str):  # `tick_limit` may need it
            self.arena.validate_zone("objective.reach.point", self._target)
        self._validate_time()
        for term in self.objective.terms.values():
            term.validate_task(self.context)
        if not (self.objective.terms.keys() & self.required_terms or self.success.error_below):
            _validate_names("success.terms", "term", self.required_terms, self.term_names)
            raise ValueError("success: every trial would succeed; give `terms` or `error_below`")

    def _validate_time(self) -> None:
        if (self.time_limit is None) == (self.time_factor is None):
            raise ValueError("time_limit: give either this or `time_factor`; `null` removes one")
        if self.time_factor and not (
            self.top_speed > 0 and (self.arena.corridor or self.objective.reach)
        ):
            raise ValueError(
                "time_factor: needs forward wheels, and a corridor or a point to reach"
            )
        if (self.time_limit or 0) / self.tick > MAX_TICKS or self.tick_limit > MAX_TICKS:
            raise ValueError(f"time_limit: an episode may last at most {MAX_TICKS:,} ticks")

    def _validate_stages(self) -> None:
        if not (stages := self.active_stages):
            return
        if self.uses_rules:
            raise ValueError("auto.genome: rules have no stages; remove this or auto.stages")
        if len({task.objective.led_rule for task in self.variant_tasks}) > 1:
            raise ValueError("auto.stages: all variants must have the same objective.led_rule")
        if sum(stage.nodes is None for stage in stages) > 1:
            raise ValueError("auto.stages: only one stage may leave out its `nodes`")
        for i, stage in enumerate(stages):
            field = f"auto.stages.{i}"
            _validate_names(f"{field}.inputs", "input", stage.inputs, list(self.coupling.inputs))
            _validate_names(
                f"{field}.outputs", "output", stage.outputs, list(self.coupling.outputs)
            )
            _validate_names(f"{field}.terms", "term", stage.terms, self.term_names)
            min_node_count = max(len(stage.outputs), self.network.k + 1 - len(set(stage.inputs)))
            if (missing_node_count := min_node_count - self.count_stage_nodes(stage)) > 0:
                key = f"{field}.nodes" if stage.nodes else "network.nodes"
                raise ValueError(
                    f"{key}: too few for the stage '{stage.name}'; add {missing_node_count}"
                )
        if sorted(name for stage in stages for name in stage.outputs) != sorted(
            self.coupling.outputs
        ):
            raise ValueError("auto.stages: put each of the coupling's outputs in exactly one stage")
        for term in self.term_names:
            if not any(term in stage.terms for stage in stages):
                raise ValueError(f"auto.stages: no stage has the term '{term}'; add it to one")


def require_robot_task(task: Task) -> RobotTaskSchema:
    if not isinstance(task, RobotTaskSchema):
        raise InputError(f"{task.name}: this task has no robot; choose one with an arena")
    return task


def _has_terms(section: object) -> bool:
    return isinstance(section, dict) and isinstance(section.get("terms"), list)


def _remove_terms(section: Any, terms: Collection[str]) -> Any:
    """A copy of an unparsed `success` or stage, without `terms` in its list."""
    if not _has_terms(section):
        return section
    return section | {"terms": [term for term in section["terms"] if term not in terms]}


def _validate_names(field: str, kind: str, names: Collection[str], known_names: list[str]) -> None:
    for name in names:
        if name not in known_names:
            raise ValueError(f"{field}: {format_unknown_name(kind, name, known_names)}")


def _get_max_magnitude(value_range: tuple[float, float]) -> float:
    return max(map(abs, value_range))


def _list_distinct_first(trials: TrialBatch) -> list[int]:
    """The first index of each distinct trial, followed by every index as a fallback."""
    if trials.sampled_layers or trials.swarms is not None:
        return list(range(trials.size))
    first_indices: dict[bytes, int] = {}
    for row, trial in enumerate(trials.list_trials()):  # whose variant determines its world
        first_indices.setdefault(b"".join(np.asarray(part).tobytes() for part in trial[1:5]), row)
    return [*first_indices.values(), *range(trials.size)]
