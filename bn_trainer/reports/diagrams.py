"""State machines as SVG. They hold hundreds of labels, which matplotlib would take seconds over."""

import cmath
import math
import textwrap
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree

import numpy as np

from bn_trainer.automata.behaviour import Behaviour
from bn_trainer.verification.explanation import format_mode_name

MAX_DRAWN_STATES, MAX_DRAWN_ARROWS, MAX_DRAWN_MODES = 6, 48, 12
MAX_TABLE_STATES, MAX_TABLE_SYMBOLS = 40, 64

_WIDTH, _LINE_HEIGHT, _OUTLINE = 900, 16, "#333"
_STROKES = "#1f77b4", "#d9730d", "#2c8c3c", "#c0392b", "#7d5bb0", "#8c564b", "#c2549d", "#0f8f9c"
_FILLS = "#cfe3f3", "#fbdcb9", "#cdeacf", "#f5c9c4", "#dfd4ef", "#e3d2cd", "#f5d5e9", "#c4ebef"


class _Drawing:
    """Points are complex numbers, with y downwards."""

    def __init__(self) -> None:
        self.root = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg")
        self.root.set("style", "font: 12px sans-serif")

    def add_element(self, tag: str, **attributes: object) -> ElementTree.Element:
        svg_attributes = {key.replace("_", "-"): str(value) for key, value in attributes.items()}
        return ElementTree.SubElement(self.root, tag, svg_attributes)

    def add_text(
        self, point: complex, content: object, anchor: str = "middle", **style: object
    ) -> None:
        label = self.add_element("text", x=f"{point.real:.1f}", y=f"{point.imag + 4:.1f}", **style)
        label.set("text-anchor", anchor)
        label.text = "".join(c if c.isprintable() else " " for c in str(content))

    def add_box(self, centre: complex, size: complex, fill: str, **style: object) -> None:
        corner = centre - size / 2
        bounds = {"x": corner.real, "y": corner.imag, "width": size.real, "height": size.imag}
        self.add_element("rect", **bounds, fill=fill, **style)

    def add_arrow(self, points: Sequence[complex], colour: str) -> None:
        """Along a line through the points."""
        direction = (points[-1] - points[-2]) / abs(points[-1] - points[-2])
        head = [points[-1] + direction * offset for offset in (0, -10 + 4j, -10 - 4j)]
        self.add_element(
            "polyline", points=_format_points(points), fill="none", stroke=colour, stroke_width=1.2
        )
        self.add_element("polygon", points=_format_points(head), fill=colour)

    def render_svg(self, width: float, height: float) -> bytes:
        self.root.attrib |= {"width": f"{width:.0f}", "height": f"{height:.0f}"}
        self.root.set("viewBox", f"0 0 {width:.0f} {height:.0f}")
        return ElementTree.tostring(self.root)


def _format_points(points: Iterable[complex]) -> str:
    return " ".join(f"{point.real:.1f},{point.imag:.1f}" for point in points)


def _compute_ring_positions(count: int, centre: complex, radii: complex) -> list[complex]:
    """Points on an ellipse, from its left end."""
    directions = (-cmath.exp(2j * math.pi * i / count) * (count > 1) for i in range(count))
    return [centre + complex(radii.real * t.real, radii.imag * t.imag) for t in directions]


def _sample_bezier(*controls: complex) -> np.ndarray:
    """Points along a Bézier curve."""
    t, order = np.linspace(0, 1, 120), len(controls) - 1
    return np.sum(
        [math.comb(order, i) * t**i * (1 - t) ** (order - i) * c for i, c in enumerate(controls)], 0
    )


def _sample_arc(start: complex, end: complex, bend: float) -> np.ndarray:
    return _sample_bezier(
        start, (start + end) / 2 + 1j * bend * (end - start) / abs(end - start), end
    )


def _list_commands(behaviour: Behaviour) -> list[str]:
    """In one order for all the figures of a machine, so that their colours agree."""
    machine = behaviour.machine
    return sorted(set(map(behaviour.format_command, machine.commands))) if machine else []


def _select_colour(palette: Sequence[str], commands: Sequence[str], command: str) -> str:
    return palette[commands.index(command) % len(palette)]


def draw_state_diagram(behaviour: Behaviour) -> bytes | None:
    """The minimal machine, if it is small: an arrow for each change of state, with its condition.

    Each state's box lists its commands.
    """
    machine = behaviour.machine
    if not machine or len(machine) > MAX_DRAWN_STATES:
        return None
    if not (transitions := behaviour.list_transitions(MAX_DRAWN_ARROWS)):
        return None
    texts = [
        [
            (line, command)
            for when, command in behaviour.list_commands(state)
            for line in textwrap.wrap(f"{when}: {command}", 44, max_lines=3, subsequent_indent="… ")
        ]
        for state in range(len(machine))
    ]
    sizes = [complex(290, _LINE_HEIGHT * (len(lines) + 1) + 10) for lines in texts]
    box_height = max(size.imag for size in sizes)
    height = box_height + 20 + (box_height + 110) * ((len(machine) - 1) // 2) * 1.1
    height += 60 * (len(machine) == 2)
    radii = complex(_WIDTH / 2 - 155, (height - box_height) / 2 - 10)
    positions = _compute_ring_positions(len(machine), complex(_WIDTH, height) / 2, radii)
    drawing, commands, labels = _Drawing(), _list_commands(behaviour), []
    for source, target in dict.fromkeys(t[:2] for t in transitions if t.source != t.target):
        line = _sample_arc(positions[source], positions[target], 60)
        line = _clip_line(line, [(positions[end], sizes[end]) for end in (source, target)])
        if len(line) > 1:
            drawing.add_arrow(line.tolist(), _OUTLINE)
            labels.append((line[len(line) * 2 // 5], behaviour.format_edge(source, target)))
    for state, (position, size, lines) in enumerate(zip(positions, sizes, texts, strict=True)):
        width = 2.5 if state == 0 else 0.7
        drawing.add_box(position, size, "#f7f7f7", rx=8, stroke=_OUTLINE, stroke_width=width)
        top = position - 0.5j * _LINE_HEIGHT * len(lines)
        drawing.add_text(top, f"state {state}", font_weight="bold")
        for row, (content, command) in enumerate(lines, 1):
            colour = _select_colour(_STROKES, commands, command)
            drawing.add_text(top + 1j * _LINE_HEIGHT * row - 138, content, "start", fill=colour)
    for point, condition in labels:
        label_lines = textwrap.wrap(condition, 28, max_lines=3)
        size = complex(6.5 * max(map(len, label_lines)), _LINE_HEIGHT * len(label_lines))
        drawing.add_box(point, size, "white", fill_opacity=0.85)
        for row, content in enumerate(label_lines):
            drawing.add_text(
                point + 1j * _LINE_HEIGHT * (row + 0.5 - len(label_lines) / 2), content
            )
    return drawing.render_svg(_WIDTH, height)


def _clip_line(line: np.ndarray, boxes: Iterable[tuple[complex, complex]]) -> np.ndarray:
    """The points outside the boxes, which are pairs of a centre and a size."""
    for centre, size in boxes:
        offset, half = line - centre, size / 2
        line = line[(abs(offset.real) > half.real) | (abs(offset.imag) > half.imag)]
    return line


def draw_state_table(behaviour: Behaviour) -> bytes | None:
    """The minimal machine's first states as a grid of next states, shaded by command."""
    machine = behaviour.machine
    if not machine or max(len(machine.symbols), len(machine.commands)) > MAX_TABLE_SYMBOLS:
        return None
    drawing, names = _Drawing(), [name[:20] for name in machine.coupling.inputs]
    visible_rows = machine.next_states[:MAX_TABLE_STATES]
    cell = max(20, 7 * len(str(visible_rows.max())) + 2)
    top = 30 + 7 * max(map(len, names), default=0)
    left = cell * (len(names) + 1)
    commands = _list_commands(behaviour)
    for bit, name in enumerate(names):
        x = cell * (bit + 0.5)
        drawing.add_text(
            x + 1j * (top - 12), name, "start", transform=f"rotate(-90 {x} {top - 12})"
        )
        for row, symbol in enumerate(machine.symbols.tolist()):
            fill = _OUTLINE if symbol >> bit & 1 else "white"
            drawing.add_box(
                x + 1j * (top + cell * (row + 0.2)), 10 + 10j, fill, rx=5, stroke=_OUTLINE
            )
    drawing.add_text(left + 1j * (top - 36), "state", "start")
    for (state, row), target in np.ndenumerate(visible_rows):
        point = complex(left + cell * (state + 0.5), top + cell * (row + 0.2))
        fill = _select_colour(
            _FILLS, commands, behaviour.format_command(int(machine.values[state, row]))
        )
        drawing.add_box(point, (cell - 1) * (1 + 1j), fill)
        drawing.add_text(point, target, font_size=11)
        if row == 0:
            drawing.add_text(point - cell * 1j, state, font_size=11, font_weight="bold")
    bottom = top + cell * (len(machine.symbols) + 0.6)
    for i, command in enumerate(commands):
        point = complex(left + 10 + 190 * (i % 4), bottom + cell * (i // 4))
        drawing.add_box(point, 16 + 16j, _select_colour(_FILLS, commands, command))
        drawing.add_text(point + 14, command, "start")
    width = max(_WIDTH, left + cell * len(visible_rows))
    return drawing.render_svg(width, bottom + cell * math.ceil(len(commands) / 4))


def draw_mode_diagram(behaviour: Behaviour) -> bytes | None:
    """The modes, with an arrow to each that can follow, if there are few enough."""
    modes = behaviour.modes
    if not 1 <= len(modes) <= MAX_DRAWN_MODES:
        return None
    drawing, height = _Drawing(), 200 + 42 * len(modes)
    positions = _compute_ring_positions(
        len(modes), complex(_WIDTH, height) / 2, complex(345, height / 2 - 62)
    )
    commands = list(
        dict.fromkeys([*_list_commands(behaviour), *(mode.output_text for mode in modes)])
    )
    texts = [
        (
            textwrap.wrap(f"{format_mode_name(i)}: {mode.when}", 30, max_lines=3),
            textwrap.wrap(mode.output_text, 28, max_lines=3),
        )
        for i, mode in enumerate(modes)
    ]
    sizes = [
        complex(204, _LINE_HEIGHT * (len(when) + len(command)) + 10) for when, command in texts
    ]
    for source, mode in enumerate(modes):
        for _, target in mode.successors:
            line = _sample_arc(positions[source], positions[target], 24)
            line = _clip_line(line, [(positions[end], sizes[end]) for end in (source, target)])
            if len(line) > 1:
                drawing.add_arrow(
                    line.tolist(), _select_colour(_STROKES, commands, modes[target].output_text)
                )
    for mode, position, size, (when, command) in zip(modes, positions, sizes, texts, strict=True):
        fill = _select_colour(_FILLS, commands, mode.output_text)
        width = 2.5 if mode.initial_when else 0.7
        drawing.add_box(position, size, fill, rx=8, stroke=_OUTLINE, stroke_width=width)
        for row, content in enumerate(when + command):
            point = position + 1j * _LINE_HEIGHT * (row + 0.5 - len(when + command) / 2)
            drawing.add_text(point, content, font_weight="bold" if row >= len(when) else "normal")
    return drawing.render_svg(_WIDTH, height)
