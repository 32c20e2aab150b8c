"""A task's floor at true scale, tiled into PDF pages, with a map of the tiles."""

import io
import re
from typing import NamedTuple

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from bn_controller.common.arrays import Floats
from bn_controller.common.schema import InputError
from bn_trainer.reports.arena_plot import compute_view_bounds, draw_arena, draw_floor
from bn_trainer.schema.robot import RobotTaskSchema
from epuck_sim.geometry import compute_bounds
from epuck_sim.trials import Trial
from epuck_sim.world.schema import COLOURS

_PAPER_SIZES = {"a4": (297, 210), "a3": (420, 297), "letter": (279.4, 215.9)}  # mm
MARGIN = 0.01  # m, unprintable; it holds only labels and crop marks, and is cut off
_MAX_PAGE_COUNT, _MAX_TILE_COUNT = 500, 5_000
_UNBOUNDED_STRIPE_WIDTH = 0.5  # m
INCH = 0.0254
_GUIDE_PAGE_SIZE = 0.27, 0.19  # m: the first two pages fit A4 and Letter


class FloorPdf(NamedTuple):
    pdf: bytes
    sheet_count: int
    """Excludes the map and the calibration card."""
    size: tuple[float, float]
    """Metres."""


def parse_paper_size(name: str) -> Floats:
    """Return the size in metres of a named paper, or of WIDTHxHEIGHT in millimetres."""
    custom = re.fullmatch(r"(\d+(?:\.\d+)?) ?x ?(\d+(?:\.\d+)?)", name.lower())
    size = np.array(custom.groups() if custom else _PAPER_SIZES.get(name.lower(), (0, 0)), float)
    if size.min() < 100 or size.max() > 5000:  # PDF's own limit is 5,080 mm
        raise InputError(
            f"--paper {name}: expected {', '.join(_PAPER_SIZES)}, or a size such as 1189x841, "
            "each side from 100 to 5000 mm"
        )
    return size / 1000


def render_floor_pdf(
    task: RobotTaskSchema, trial: Trial, paper: str = "a4", grey: float = 0.5
) -> FloorPdf:
    """Render the PDF, without blank pages. `grey` ranges from 0 (black) to 1 (white)."""
    if not 0 < grey < 1:
        raise InputError(f"--grey: expected a value between 0 (black) and 1 (white), not {grey}")
    floor = _Floor(trial, ("0", f"{grey:f}", "1"))
    size = parse_paper_size(paper)
    size, origins = min(
        (
            (page_size, floor.find_tile_origins(page_size - 2 * MARGIN))
            for page_size in (size, size[::-1])
        ),
        key=lambda layout: len(layout[1]),
    )
    if not len(origins):
        advice = f" in variant {trial.variant}; try another --seed" * bool(task.variants)
        raise InputError(f"{task.name}: its floor is plain, so there is nothing to print{advice}")
    if len(origins) > _MAX_PAGE_COUNT:
        raise _create_size_error()
    tile, file = size - 2 * MARGIN, io.BytesIO()
    # Users' settings, such as savefig.bbox, must not change the scale.
    with style.context("default"), PdfPages(file, metadata={"CreationDate": None}) as pdf:
        pdf.savefig(_draw_map(task, floor, origins, tile))
        pdf.savefig(_draw_calibration_card(floor.shades))
        page = Figure(tuple(size / INCH))
        axes = floor.draw_tile_axes(page, (*MARGIN / size, *tile / size))
        label = page.text(2 * MARGIN / size[0], 0.55 * MARGIN / size[1], "", size=7)
        _draw_crop_marks(page, size)
        for number, (x, y) in enumerate(origins, 1):
            axes.set(xlim=(x, x + tile[0]), ylim=(y, y + tile[1]))
            label.set_text(f"sheet {number}: this corner at x = {x:.3f} m, y = {y:.3f} m")
            pdf.savefig(page)
    width, height = floor.high - floor.low
    return FloorPdf(file.getvalue(), len(origins), (float(width), float(height)))


class _Floor:
    def __init__(self, trial: Trial, shades: tuple[str, ...]) -> None:
        self.trial, self.shades = trial, shades
        self.low, self.high = compute_view_bounds(trial)
        if COLOURS[trial.colours[0]] == "white" and not trial.has_stripes:
            self.low, self.high = compute_bounds(trial.world.patches.shapes)
        elif trial.has_stripes and self.low[1] == self.high[1]:
            self.low[1] -= _UNBOUNDED_STRIPE_WIDTH / 2
            self.high[1] += _UNBOUNDED_STRIPE_WIDTH / 2

    def draw_tile_axes(self, figure: Figure, box: tuple[float, float, float, float]) -> Axes:
        """Add frameless axes that show the floor, masked with white outside its bounds."""
        axes = figure.add_axes(box)
        draw_floor(axes, self.trial, self.shades)
        axes.set_axis_off()
        (x, y), (width, height) = self.low, self.high - self.low
        shade = self.shades[self.trial.colours[0]]
        axes.add_patch(Rectangle((x, y), width, height, fc=shade, lw=0, zorder=-1))
        mask_width = 10  # m, larger than any page
        for corner in (x - mask_width, y - mask_width), (x - mask_width, y + height):
            axes.add_patch(
                Rectangle(corner, width + 2 * mask_width, mask_width, fc="white", lw=0, zorder=1)
            )
        return axes

    def find_tile_origins(self, tile: Floats) -> Floats:
        """Return the lower left corner of each non-blank tile, from a coarse raster."""
        counts = np.ceil((self.high - self.low) / tile - 1e-9).astype(int).clip(1)
        if counts.prod() > _MAX_TILE_COUNT or counts.max() > 2 * _MAX_PAGE_COUNT:
            raise _create_size_error()
        pixels_per_tile = 32
        with style.context(["default", {"path.snap": False}]):
            canvas = FigureCanvasAgg(figure := Figure(tuple(counts), dpi=pixels_per_tile))
            xlim, ylim = zip(self.low, self.low + counts * tile, strict=True)
            self.draw_tile_axes(figure, (0, 0, 1, 1)).set(xlim=xlim, ylim=ylim)
            canvas.draw()
        image = np.asarray(canvas.buffer_rgba())[::-1, :, 0].T
        is_printed = (
            image.reshape(counts[0], pixels_per_tile, counts[1], pixels_per_tile).min((1, 3)) < 255
        )
        return self.low + np.argwhere(is_printed) * tile


def _create_size_error() -> InputError:
    return InputError(
        f"the floor is too large for {_MAX_PAGE_COUNT} sheets; choose a larger --paper, or a "
        "smaller floor with --set"
    )


def _draw_crop_marks(page: Figure, size: Floats) -> None:
    marks = page.add_axes((0, 0, 1, 1), xlim=(0, size[0]), ylim=(0, size[1]))
    marks.set_axis_off()
    for draw_lines, (length, across) in (marks.hlines, size), (marks.vlines, size[::-1]):
        for start in 0, length - 0.9 * MARGIN:
            draw_lines([MARGIN, across - MARGIN], start, start + 0.9 * MARGIN, "black", lw=0.4)


def _create_guide_page(heading: str, text: str) -> tuple[Figure, Axes]:
    """Create a page of instructions, with axes in metres on the paper."""
    page = Figure(tuple(np.divide(_GUIDE_PAGE_SIZE, INCH)))
    axes = page.add_axes((0, 0, 1, 1), xlim=(0, _GUIDE_PAGE_SIZE[0]), ylim=(0, _GUIDE_PAGE_SIZE[1]))
    axes.set_axis_off()
    axes.text(0.01, 0.178, heading, size=15, parse_math=False)
    axes.text(0.01, 0.173, text, size=9, va="top", linespacing=1.5)
    return page, axes


def _draw_map(task: RobotTaskSchema, floor: _Floor, origins: Floats, tile: Floats) -> Figure:
    title = task.name[:50] + f", variant {floor.trial.variant}" * bool(task.variants)
    page, paper = _create_guide_page(
        f"{title}: where the sheets go",
        "Print on a laser printer, at 100% (actual size). Copy each sheet's number to its back, "
        "cut at the corner marks, and tape from below.\nWhat has no sheet is white. "
        "Brown is wall, and the red arrow is a place to start. Dashed zones are not printed.",
    )
    paper.add_patch(Rectangle((0.01, 0.01), 0.1, 0.002, fc="black", lw=0))
    paper.text(0.113, 0.01, "This bar must measure 100 mm.", size=9)
    low, high = compute_view_bounds(floor.trial)
    low, high = np.minimum(low, floor.low), np.maximum(high, origins.max(0) + tile)
    # A long corridor is split into rows, to keep the sheet numbers legible.
    width, height = high - low + 0.1
    row_count = int(np.clip(np.sqrt(width / height / 2.5), 1, 5))
    grid = page.add_gridspec(row_count, left=0.07, right=0.97, bottom=0.15, top=0.83, hspace=0.35)
    for row in range(row_count):
        axes = page.add_subplot(grid[row])
        draw_arena(axes, floor.trial, task)
        for label in axes.texts:
            label.set_clip_on(row_count > 1)
        start = low[0] - 0.05 + row * width / row_count
        axes.set(xlim=(start, start + width / row_count), ylim=(low[1] - 0.05, high[1] + 0.05))
        axes.tick_params(labelsize=7)
        for number, corner in enumerate(origins, 1):
            axes.add_patch(Rectangle(corner, *tile, fill=False, ec="tab:blue", lw=0.6, zorder=3))
            x, y = corner + tile / 2
            label_box = {"fc": "white", "lw": 0, "pad": 0.8}
            axes.text(
                x, y, str(number), size=6, ha="center", va="center", bbox=label_box, clip_on=True
            )
        robot = floor.trial.robot_parameters
        dx, dy = 0.05 * np.cos(robot.heading), 0.05 * np.sin(robot.heading)
        axes.arrow(robot.x, robot.y, dx, dy, width=0.012, color="red", zorder=4)
    axes.set_xlabel("metres", size=8)
    return page


def _draw_calibration_card(shades: tuple[str, ...]) -> Figure:
    page, axes = _create_guide_page(
        "Calibration card",
        "Print it with the floor, on the same printer and paper. "
        "bn-epuck calibrate asks for the robot on each shade in turn.",
    )
    for i, (name, shade) in enumerate(zip(COLOURS[::-1], shades[::-1], strict=True)):
        axes.add_patch(Rectangle((0.01 + 0.085 * i, 0.02), 0.08, 0.13, fc=shade, ec="0", lw=0.4))
        axes.text(0.05 + 0.085 * i, 0.012, name, ha="center")
    return page
