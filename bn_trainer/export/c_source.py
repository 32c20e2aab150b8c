"""A controller as one C99 file that needs no library."""

import math
import re
from fractions import Fraction

import jinja2
import numpy as np

from bn_controller.common.schema import require_type
from bn_controller.controller import Controller
from bn_controller.coupling import DARK_THRESHOLD, Input
from bn_controller.epuck import MAX_SPEED
from bn_controller.network import Network, Rule, parse_table
from bn_trainer.automata.conditions import format_rule
from bn_trainer.automata.simplification import simplify_controller


def generate_c_source(controller: Controller) -> str:
    """The simplified network and its coupling, exposed as `bn_reset` and `bn_step`."""
    require_type("controller", controller, Controller, "a Controller")
    reduced = simplify_controller(controller).controller
    network, coupling = reduced.network, reduced.coupling
    outputs = [(network.index[name], output) for name, output in coupling.outputs.items()]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("bn_trainer"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"comment": _escape_comment, "float": _format_literal}
    return templates.get_template("controller.c.jinja").render(
        tick=reduced.tick,
        entry_bits=next(bits for bits in (8, 16, 32) if len(network) <= 2**bits),
        rules=[
            (name, format_rule(r), _format_entries(r, network)) for name, r in network.rules.items()
        ],
        inputs=[
            (network.index[name], name, _format_test(e)) for name, e in coupling.inputs.items()
        ],
        relative=any(entry.relative for entry in coupling.inputs.values()),
        dark=_format_threshold(DARK_THRESHOLD),
        wheels=[
            [(node, output.speeds) for node, output in outputs if output.wheel == side]
            for side in ("left", "right")
        ],
        leds=[(node, output.led_bits) for node, output in outputs if output.leds],
        needs_board=controller.coupling.needs_board,
        senders=[node for node, output in outputs if output.broadcast],
        max_speed=MAX_SPEED,
    )


def _format_entries(rule: Rule, network: Network) -> str:
    table = np.packbits(parse_table(rule.table), bitorder="little")
    sources = (str(network.index[name]) for name in rule.inputs)
    return ", ".join([str(len(rule.inputs)), *sources, *(f"0x{byte:02x}" for byte in table)])


def _format_test(entry: Input) -> str:
    limits = [
        (sign, t)
        for sign, t in zip((">", "<="), entry.value_range, strict=True)
        if math.isfinite(t)
    ]

    def format_comparison(sensor: int, sign: str, threshold: float) -> str:
        if not entry.relative:
            return f"{entry.sense}[{sensor}] {sign} {_format_threshold(threshold)}"
        fraction = Fraction(threshold).limit_denominator(2**24)
        arguments = f"light, {sensor}, {fraction.numerator}, {fraction.denominator}"
        return f"bn_compare_light({arguments}) {sign} 0"

    tests = [
        " && ".join(format_comparison(sensor, *limit) for limit in limits)
        for sensor in entry.sensors
    ]
    return " || ".join(f"({test})" if len(limits) > 1 else test for test in tests)


def _format_threshold(value: float) -> str:
    """Rounded down, so that every float falls on the same side of it as in Python."""
    nearest = np.float32(value)
    return _format_literal(
        np.nextafter(nearest, np.float32(0)) if float(nearest) > value else nearest
    )


def _format_literal(value: float | np.float32) -> str:
    return np.format_float_positional(np.float32(value), trim="0") + "f"


def _escape_comment(text: str) -> str:
    """Nothing in a name may end a comment, or join its line to the next."""
    return re.sub(r"[^\w .,&|!()-]", "_", text, flags=re.ASCII)
