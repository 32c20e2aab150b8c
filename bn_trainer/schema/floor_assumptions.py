"""The assumptions of the LED proof, derived from a task."""

import math
from dataclasses import dataclass
from typing import Protocol

from bn_controller.epuck import BODY_RADIUS
from bn_trainer.automata.alphabet import Interval
from bn_trainer.objective.schema import Objective
from bn_trainer.objective.term import TaskContext
from bn_trainer.schema.proof import ProofSettings
from epuck_sim.robot.noise import NOISE_BOUND
from epuck_sim.world.schema import COLOURS

_MIN_SPEED_FRACTION = 0.5  # of top speed, over a whole stripe


class _RobotTask(Protocol):
    objective: Objective
    proof: ProofSettings

    @property
    def context(self) -> TaskContext: ...


@dataclass(frozen=True)
class FloorAssumptions:
    """The floors and the faults that a proof covers. Colours are indices into `COLOURS`."""

    floor_colour: int
    colours: tuple[int, ...]
    stripe_ticks: tuple[int, int]
    tolerance: float
    misread: int
    flicker: bool
    delay: int

    @classmethod
    def from_task(cls, robot_task: _RobotTask) -> "FloorAssumptions | None":
        """None unless the task checks LEDs over stripes that its robot can drive across."""
        task, settings = robot_task.context, robot_task.proof
        stripes, errors = task.arena.stripes, task.errors
        has_striped_rule = robot_task.objective.led_rule and task.arena.is_striped_corridor
        if not (stripes and has_striped_rule and task.top_speed > 0):
            return None
        step = task.top_speed * task.tick
        max_step = step * (
            1 + errors.scale * (errors.wheel_gain + NOISE_BOUND * errors.wheel_noise)
        )
        misread = settings.misread
        if misread is None:
            misread = min(math.ceil(errors.scale * errors.ground_spot / 2 / step), 20)
        # The ground sensor starts part of the way across the first stripe.
        shortest, longest = settings.stripe_ticks or (
            int((stripes.width[0] - BODY_RADIUS) / max_step),
            round(stripes.width[1] / step / _MIN_SPEED_FRACTION),
        )
        shortest = max(shortest, 2 * misread + 1)
        return cls(
            COLOURS.index(task.arena.floor),
            tuple(sorted({COLOURS.index(colour) for colour in stripes.colours})),
            (shortest, max(shortest, longest)),
            errors.scale * (errors.ground_level + NOISE_BOUND * errors.ground_noise),
            misread,
            settings.flicker,
            errors.max_delay,
        )

    @property
    def descriptions(self) -> list[str]:
        colours = " or ".join(COLOURS[colour] for colour in self.colours)
        floor_colour = COLOURS[self.floor_colour]
        order = "in any order" if self.flicker else "without going back"
        edges = (
            f"For {format_tick_count(self.misread)} on each side of an edge, "
            f"it reads either colour or any shade between, {order}."
        )
        return [
            f"Any number of {colours} stripes in any order, {floor_colour} before each.",
            "The robot crosses each of them forwards, in {} to {} ticks.".format(
                *self.stripe_ticks
            ),
            "A stripe on which the episode ends is not covered; only the trials check it.",
            f"A ground sensor reads within {self.tolerance:.2f} of the true shade.",
            edges if self.misread else "It misreads no edge.",
            "The LEDs follow their commands after a fixed delay of "
            f"0 to {format_tick_count(self.delay)}."
            if self.delay
            else "The LEDs follow their commands with no delay.",
            "Proximity and light sensors read anything at any time.",
        ]

    def compute_interval(self, *colours: int) -> Interval:
        """The readings on these colours and on all between."""
        shades = [colour / (len(COLOURS) - 1) for colour in colours]
        return max(min(shades) - self.tolerance, 0), min(max(shades) + self.tolerance, 1)


def format_tick_count(count: int) -> str:
    return f"{count:,} tick{'s' * (count != 1)}"
