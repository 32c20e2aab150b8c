"""The interface that a module of `terms` implements."""

import inspect
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import make_jitable
from bn_controller.common.records import Record
from bn_controller.common.schema import Schema
from bn_controller.coupling import Coupling
from epuck_sim.geometry import Pose
from epuck_sim.robot.error_model import ErrorModel
from epuck_sim.trials import Trial
from epuck_sim.world.free_space import Region
from epuck_sim.world.schema import Arena

# A term's status. UNMET fails for lack of time, and VIOLATED with the term's `FAILURE_CAUSE`.
# ABORTED is a violation that ended the episode, so it is also the cause of any unmet term.
MET, UNMET, VIOLATED, ABORTED = range(4)

MAX_COUNTED_ZONES = 8

type Score = tuple[float, int]
"""A term's error, which is 0 at best, and its status."""


class TaskContext(NamedTuple):
    """What a term may read of its task."""

    arena: Arena
    errors: ErrorModel
    coupling: Coupling
    tick: float
    tick_limit: int
    top_speed: float
    max_speed: float
    has_goal: bool
    stop_at_goal: bool
    robot_count: int


class StartSample(NamedTuple):
    """Sampled starts, for feasibility checks. Each array has one row per start."""

    task: TaskContext
    positions: Floats
    zones: Any  # a row of shapes
    clearances: Floats  # from the centre to the nearest solid; a lower bound
    regions: list[Region]
    tick_limits: NDArray[np.int64]
    max_travel: Floats  # m
    travel_cause: str  # a clause that names the keys that limit `max_travel`


class Bound(NamedTuple):
    """A limit that no controller can exceed on one term. The arrays have one value per start."""

    is_unmet: NDArray[np.bool_]
    min_error: NDArray[np.floating]
    message: str


def build_travel_bound(subject: str, max_share: Floats, sample: StartSample) -> Bound:
    """The bound on a goal of which `sample.max_travel` attains at most `max_share`."""
    message = f"objective.{subject}, because {sample.travel_cause}"
    return Bound(max_share < 1 - 1e-9, np.maximum(1 - max_share, 0), message)


class TermParameters(Record):
    """`scoring` sets these, except for `buffer_length`."""

    is_active: int
    is_required: int
    weight: float
    failure: int  # an index into `FAILURE_CAUSES`
    buffer_start: int
    buffer_length: int  # the term owns this many words of `TickResult.buffer`


class Term(Schema):
    """A term's keys in a task file, and all that follows from them."""

    IS_GOAL: ClassVar[bool] = False  # with `stop_at_goal`, an episode ends once all goals are met
    HAS_SCORE: ClassVar[bool] = False  # it calls `add_score`, and is always met
    READS_FLOOR: ClassVar[bool] = False
    READS_STOPS: ClassVar[bool] = False  # the tick on which a stop begins is not skipped
    MAX_SEARCH_WEIGHT: ClassVar[float] = math.inf  # see `EpisodeConfig.for_search`
    FAILURE_CAUSE: ClassVar[tuple[int, str] | None] = None  # the lowest number takes precedence
    ADVICE: ClassVar[str] = "allow more time, or ask for less"  # if the term fails most often

    weight: float = Field(default=1, ge=0, le=1e6)

    def build_parameters(self, task: TaskContext) -> dict[str, Any]:
        """Values for the fields of its `TermParameters` subclass."""
        return self.model_dump(exclude={"weight"})

    def validate_task(self, task: TaskContext) -> None:
        """Raise ValueError if the term is meaningless in `task`."""

    def explain_unused_keys(self, task: TaskContext, is_checked: bool) -> dict[str, str]:
        """Map keys without effect to the reason. `is_checked`: success or a stage requires it."""
        return {}

    def validate_feasibility(self, sample: StartSample) -> None:
        """Raise InputError if no training is meaningful, even if the term is not required."""

    def list_space_bounds(self, sample: StartSample, region: Region) -> Iterable[Bound]:
        """The limits that walls impose on the starts in `region`."""
        return ()

    def list_time_bounds(self, sample: StartSample) -> Iterable[Bound]:
        """The limits that `sample.max_travel` imposes."""
        return ()


class EpisodeProgress(Record):
    episode_number: int  # counts from 1, so a term can invalidate its buffer without erasing it
    tick_count: int
    tick_limit: int
    skip_limit: int  # `compute_safe_distance` may lower it: the tick of this count is not skipped
    start_x: float
    start_y: float
    x: float
    y: float
    python_error: float
    zone: int  # the forbidden zone that was entered, else the one to go to, else `NO_INDEX`
    remaining_visits: int
    stopped_ticks: int  # consecutive; counted only with `READS_STOPS`
    is_terminated: int  # whether a term or the corridor's exit has ended the episode
    score: float  # this robot's part of the swarm's
    strict_score: float


class SwarmProgress(Record):
    """What the terms of all robots in an episode share."""

    first_arrival: int  # a tick count; 0 until then
    zone_counts: Annotated[NDArray[np.int64], np.int64, MAX_COUNTED_ZONES]


class TickResult(NamedTuple):
    """The robot after a tick. `colour` and `stripe` are valid only with `READS_FLOOR`."""

    trial: Trial
    pose: Pose
    left: float  # the command in effect, in m/s
    right: float
    is_lit: bool
    contact: bool
    colour: int
    stripe: int
    progress: EpisodeProgress
    buffer: NDArray[np.int64]
    swarm: SwarmProgress


@make_jitable
def is_stopped(left: float, right: float) -> bool:
    """Whether both wheels are commanded to 0, up to the rounding of a sum of speeds."""
    return abs(left) + abs(right) < 1e-12


class Anchor(Record):
    """A position of the robot, and the tick count at which it was there."""

    x: float
    y: float
    tick_count: int


@make_jitable
def set_anchor(anchor: Anchor, progress: EpisodeProgress) -> None:
    anchor.x, anchor.y, anchor.tick_count = progress.x, progress.y, progress.tick_count


@make_jitable
def compute_displacement(anchor: Anchor, progress: EpisodeProgress) -> float:
    return math.sqrt((progress.x - anchor.x) ** 2 + (progress.y - anchor.y) ** 2)


class NoState(Record):
    """For a term that needs only `EpisodeProgress`."""

    padding: int


@make_jitable
def forbid_skipping(parameters: Any, state: Any, tick: TickResult) -> float:
    return 0.0


@dataclass(frozen=True)
class TermDefinition[P: TermParameters, S: Record]:
    """The functions are jitable. They are called only while the term is active."""

    name: str  # its key in `objective`
    schema: type[Term]
    compute_score: Callable[[P, S, EpisodeProgress], Score]
    """The score so far. Its annotations of `parameters` and `state` give the record types."""
    reset_state: Callable[[P, S, TickResult], None] | None = None
    """Receives the start pose, and a state in which every field is 0."""
    update_state: Callable[[P, S, TickResult], bool] | None = None
    """Returns whether the episode ends with this tick."""
    compute_safe_distance: Callable[[P, S, TickResult], float] | None = forbid_skipping
    """How far the robot may move without `update_state`. None is unlimited."""
    skip_ticks: Callable[[P, S, tuple[TickResult, int]], None] | None = None
    """Counts a number of such ticks after a tick, with its floor and LEDs and no contact."""

    @property
    def record_types(self) -> tuple[type[P], type[S]]:
        annotations = inspect.get_annotations(self.compute_score)
        return annotations["parameters"], annotations["state"]
