"""A network that follows from `led_rule`, from which the search of an LED stage starts.

It is correct where bare floor separates the markings. Screening and proofs check it like any other.
"""

import itertools
from collections.abc import Sequence

from bn_controller.coupling import Input
from bn_controller.expressions import remove_inessential_inputs
from bn_controller.network import Rule
from bn_trainer.schema.robot import RobotTaskSchema
from bn_trainer.schema.robot_settings import Stage
from epuck_sim.sensors.ground import CENTRE_GROUND_SENSOR
from epuck_sim.world.schema import COLOURS

_GREY = COLOURS.index("grey")


def build_led_rules(task: RobotTaskSchema, stage: Stage) -> dict[str, Rule] | None:
    """None if the stage has too few nodes, or the rules would have too many inputs."""
    variant = task.variant_tasks[0]
    assert variant.objective.led_rule
    sequence = list(map(COLOURS.index, variant.objective.led_rule.sequence))
    floor = COLOURS.index(variant.arena.floor)
    inputs = _select_colour_inputs({name: task.coupling.inputs[name] for name in stage.inputs})
    # An edge of the colour that is opposite to the floor's can read grey.
    opposite = None if floor == _GREY else len(COLOURS) - 1 - floor
    width = (len(sequence) - 1).bit_length()
    names = [stage.outputs[0], "led_edge", *(f"led_index_{bit}" for bit in range(width))]
    sources, rows = [*inputs, *names], []
    for values in itertools.product((0, 1), repeat=len(sources)):
        colour = _find_colour(list(inputs.values()), values[: len(inputs)], floor)
        is_lit, has_seen_opposite, *index_bits = values[len(inputs) :]
        index = sum(value << bit for bit, value in enumerate(index_bits)) % len(sequence)
        is_grey_edge = colour == _GREY and has_seen_opposite
        was_expected: int = is_lit and not has_seen_opposite
        if sequence[index] == opposite:
            was_expected = has_seen_opposite
        next_index = (index + (colour == floor and was_expected)) % len(sequence)
        rows.append(
            (
                colour == sequence[index] and not is_grey_edge,
                colour == opposite or (has_seen_opposite and colour != floor),
                *(next_index >> bit & 1 for bit in range(width)),
            )
        )
    tables = ("".join(str(int(value)) for value in column) for column in zip(*rows, strict=True))
    rules = {
        name: remove_inessential_inputs(Rule(tuple(sources), table))
        for name, table in zip(names, tables, strict=True)
    }
    rules = dict.fromkeys(stage.outputs, rules[names[0]]) | rules
    has_unique_names = {*names[1:]}.isdisjoint(task.coupling.inputs | task.coupling.outputs)
    fits = len(rules) <= task.count_stage_nodes(stage) and len(sources) <= task.network.k
    return rules if fits and has_unique_names else None


def _select_colour_inputs(inputs: dict[str, Input]) -> dict[str, Input]:
    """At most two inputs of the centre sensor, which tell the most colours apart."""
    names = [
        name
        for name, entry in inputs.items()
        if (entry.sense, entry.sensors) == ("ground", (CENTRE_GROUND_SENSOR,))
    ]

    def count_patterns(subset: Sequence[str]) -> int:
        entries = [inputs[name] for name in subset]
        return len({_encode_colour(entries, colour) for colour in range(len(COLOURS))})

    subsets = itertools.combinations(names, min(len(names), 2))
    return {name: inputs[name] for name in max(subsets, key=count_patterns)}


def _encode_colour(entries: Sequence[Input], colour: int) -> tuple[int, ...]:
    level = colour / (len(COLOURS) - 1)
    return tuple(int(entry.value_range[0] < level <= entry.value_range[1]) for entry in entries)


def _find_colour(entries: Sequence[Input], values: tuple[int, ...], floor: int) -> int:
    """The floor's colour, unless only another gives these values."""
    colours = [c for c in range(len(COLOURS)) if _encode_colour(entries, c) == values]
    return colours[0] if colours and floor not in colours else floor
