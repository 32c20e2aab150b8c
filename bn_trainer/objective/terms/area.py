"""`area`. Error: the share of `square_metres` that is not visited, counted in square cells."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import Field

from bn_controller.common.jit import make_jitable
from bn_controller.common.records import Record
from bn_controller.common.schema import InputError
from bn_trainer.objective import term
from bn_trainer.objective.term import MET, UNMET, EpisodeProgress, Score, TickResult
from epuck_sim.world.free_space import Region
from epuck_sim.world.schema import Length

CELL_SPACING = 0.75  # in cell sides, between the positions at which two cells are counted


class Area(term.Term):
    IS_GOAL = True

    square_metres: Length
    cell: float = Field(default=0.1, ge=0.01, le=10)

    @property
    def cell_count(self) -> int:
        return max(math.ceil(self.square_metres / self.cell**2 - 1e-9), 1)

    def build_parameters(self, task: term.TaskContext) -> dict[str, Any]:
        slot_count = 2 << min(self.cell_count, task.tick_limit).bit_length()
        values = {"cell_count": self.cell_count, "cells_per_metre": 1 / self.cell}
        return values | {"slot_count": slot_count, "buffer_length": 3 * slot_count}

    def validate_feasibility(self, sample: term.StartSample) -> None:
        if self.cell_count == 1:
            raise InputError(
                "objective.area.cell: one cell covers `square_metres`, so a stationary robot meets "
                "the term; use a smaller cell"
            )

    def list_space_bounds(self, sample: term.StartSample, region: Region) -> Iterator[term.Bound]:
        if not region.is_bounded:
            return
        offsets = region.spacing / 2 * np.array([-1 - 1j, -1 + 1j, 1 - 1j, 1 + 1j])
        corners = np.add.outer(region.points @ [1, 1j], offsets) / self.cell
        cell_count = len(np.unique(np.floor(corners.real) + 1j * np.floor(corners.imag)))
        max_area = cell_count * math.ceil(region.spacing / self.cell) ** 2 * self.cell**2
        message = (
            f"objective.area.square_metres: {self.square_metres:g} exceeds the "
            f"{max_area:.3g} m² of cells that the robot can reach"
        )
        min_error = region.start_mask * max(1 - max_area / self.cell**2 / self.cell_count, 0)
        yield term.Bound(min_error > 1e-9, min_error, message)

    def list_time_bounds(self, sample: term.StartSample) -> Iterator[term.Bound]:
        counts = np.minimum(1 + sample.max_travel // (CELL_SPACING * self.cell), sample.tick_limits)
        subject = f"area.square_metres: {self.square_metres:g} is too large"
        yield term.build_travel_bound(subject, counts / self.cell_count, sample)


class Parameters(term.TermParameters):
    cell_count: int
    cells_per_metre: float
    slot_count: int  # the buffer is a hash set of (episode, column, row), with linear probing


class State(Record):
    cell_count: int
    is_cell_pending: int  # the current cell is new, but too near the last counted position
    x: float  # that position, in cell sides
    y: float


@make_jitable
def _reset_state(parameters: Parameters, state: State, start: TickResult) -> None:
    state.x = state.y = math.inf


@make_jitable
def _update_state(parameters: Parameters, state: State, tick: TickResult) -> bool:
    """Count the robot's cell if it is new, and `CELL_SPACING` from the last one's position."""
    if state.cell_count >= parameters.cell_count:
        return False  # the term is met, and the hash set has capacity for no more
    x, y = tick.pose.x * parameters.cells_per_metre, tick.pose.y * parameters.cells_per_metre
    column, row, words = math.floor(x), math.floor(y), tick.buffer
    slot = column * 73_856_093 + row * 19_349_663
    while True:
        index = parameters.buffer_start + 3 * (slot & (parameters.slot_count - 1))
        if words[index] != tick.progress.episode_number:
            break
        if words[index + 1] == column and words[index + 2] == row:
            state.is_cell_pending = False
            return False
        slot += 1
    state.is_cell_pending = _compute_spacing(state, x, y) < CELL_SPACING
    if not state.is_cell_pending:
        words[index], words[index + 1], words[index + 2] = tick.progress.episode_number, column, row
        state.cell_count, state.x, state.y = state.cell_count + 1, x, y
    return False


@make_jitable
def _compute_safe_distance(parameters: Parameters, state: State, tick: TickResult) -> float:
    x, y = tick.pose.x * parameters.cells_per_metre, tick.pose.y * parameters.cells_per_metre
    safe_distance = min(abs(x - np.rint(x)), abs(y - np.rint(y)))
    if state.is_cell_pending:
        safe_distance = CELL_SPACING - _compute_spacing(state, x, y)
    return safe_distance / parameters.cells_per_metre


@make_jitable
def _compute_spacing(state: State, x: float, y: float) -> float:
    return math.sqrt((x - state.x) ** 2 + (y - state.y) ** 2)


@make_jitable
def _compute_score(parameters: Parameters, state: State, progress: EpisodeProgress) -> Score:
    error = max(1 - state.cell_count / parameters.cell_count, 0.0)
    return error, UNMET if state.cell_count < parameters.cell_count else MET


TERM = term.TermDefinition(
    "area", Area, _compute_score, _reset_state, _update_state, _compute_safe_distance
)
