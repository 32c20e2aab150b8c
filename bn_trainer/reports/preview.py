"""A picture of several trials of a task, before any training."""

import contextlib
import io
from typing import Any

import numpy as np
from matplotlib.collections import PatchCollection
from matplotlib.patches import Circle

from bn_controller.common.schema import InputError
from bn_controller.epuck import BODY_RADIUS
from bn_trainer.reports.arena_plot import create_panels, draw_arena
from bn_trainer.schema.robot import RobotTaskSchema
from epuck_sim.robot.error_model import RobotParameters
from epuck_sim.trials import sample_trials

_START_COLOUR, _ARROW_LENGTH = "#1f77b4", 2.2 * BODY_RADIUS
_ARROW_STYLE: dict[str, Any] = {"units": "xy", "scale": 1, "width": 0.008, "zorder": 3}
_OTHER_START_COUNT = 60


def render_trials(task: RobotTaskSchema, count: int, rng: np.random.Generator) -> bytes:
    """Return a PNG of each trial's world and start, with dots at other starts in that world."""
    trials = task.sample_trials(count, rng).list_trials()
    figure, panels = create_panels(trials)
    for number, (axes, trial) in enumerate(zip(panels, trials, strict=True), 1):
        variant = task.variant_tasks[trial.variant]
        # A start without x may depend on the stripes, which `sample_trials` would sample anew.
        if trial.swarm is None and (variant.start.x or not variant.arena.stripes):
            setting = variant.arena, variant.start, task.errors
            with contextlib.suppress(InputError):  # this world leaves almost no room for a start
                others = sample_trials(*setting, _OTHER_START_COUNT, rng, trial.world)
                axes.plot(*others.positions.T, ".", color=_START_COLOUR, ms=2, alpha=0.6)
        robots = RobotParameters.build_array(trial.list_robots())
        centres = np.column_stack([robots["x"], robots["y"]])
        discs = [Circle((x, y), BODY_RADIUS) for x, y in centres]
        axes.add_collection(PatchCollection(discs, color=_START_COLOUR, zorder=3))
        arrows = _ARROW_LENGTH * np.exp(1j * robots["heading"])
        axes.quiver(*centres.T, arrows.real, arrows.imag, color=_START_COLOUR, **_ARROW_STYLE)
        draw_arena(axes, trial, task)
        axes.set_title(
            f"trial {number}" + f", variant {trial.variant}" * bool(task.variants), size=9
        )
    figure.savefig(file := io.BytesIO(), format="png", dpi=150)
    return file.getvalue()
