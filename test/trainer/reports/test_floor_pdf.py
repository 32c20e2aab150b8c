"""The printed floor, read back from the PDF by Poppler."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib import rc_context
from matplotlib.image import imread

from bn_controller import InputError
from bn_trainer.cli.floor import floor
from bn_trainer.episodes.emulation import sample_numbered_trial
from bn_trainer.reports.floor_pdf import INCH, MARGIN, render_floor_pdf
from bn_trainer.schema.loader import load_task
from epuck_sim.geometry import Pose
from epuck_sim.sensors.ground import get_floor_colour

DPI = 50
PATCH = {"centre": [0.5, 0.4], "size": [0.3, 0.1], "angle": 30, "colour": "grey"}


def render_task_floor(name, settings=None, **options):
    task = load_task(name, settings)
    trial = sample_numbered_trial(task, seed=0)
    return task, trial, render_floor_pdf(task, trial, **options)


@pytest.mark.skipif(not shutil.which("pdftoppm"), reason="needs poppler-utils")
@pytest.mark.parametrize(
    ("name", "settings", "paper"),
    [
        ("sequence", {"arena.stripes.count": 2}, "A4"),
        ("line_following", {"arena.patches": [PATCH]}, "letter"),
        ("explore", {"arena.floor": "black", "arena.patches": [PATCH]}, "841x594"),
    ],
)
def test_tiled_pages_match_simulated_floor(tmp_path, name, settings, paper):
    with rc_context({"savefig.bbox": "tight"}):
        _, trial, floor_pdf = render_task_floor(name, settings, paper=paper)
    (pdf := tmp_path / "floor.pdf").write_bytes(floor_pdf.pdf)
    subprocess.run(["pdftoppm", "-png", "-f", "3", "-r", str(DPI), pdf, tmp_path / "p"], check=True)
    text = subprocess.check_output(["pdftotext", pdf, "-"], text=True)
    corners = np.array(re.findall(r"x = (\S+) m, y = (\S+) m", text), float)
    sheets = [imread(path)[::-1, :, 0].T for path in sorted(tmp_path.glob("p-*.png"))]
    assert len(sheets) == len(corners) == floor_pdf.sheet_count
    tile = np.array(sheets[0].shape) * INCH / DPI - 2 * MARGIN

    def read_simulated_colour(point):
        return get_floor_colour(trial, Pose(point[0] - 0.03, point[1], 1.0, 0.0))[0]

    low, high = trial.world.compute_bounds()
    points = np.random.default_rng(0).uniform(low, np.minimum(high, 3), (2000, 2))
    checked_colours = set()
    for point in points:
        nearby_colours = {
            read_simulated_colour(point + np.array([dx, dy]) / 500)
            for dx in (-1, 1)
            for dy in (-1, 1)
        }
        offsets = point - corners
        on_tile_boundary = (np.abs([offsets, offsets - tile]) < 0.002).any()
        if (
            len(nearby_colours) > 1
            or on_tile_boundary
            or np.abs([point - low, point - high]).min() < 0.002
        ):
            continue
        shade = 1.0
        for sheet in np.flatnonzero(((offsets > 0) & (offsets < tile)).all(1)):
            shade = sheets[sheet][tuple(((offsets[sheet] + MARGIN) * DPI / INCH).astype(int))]
        assert shade == pytest.approx(read_simulated_colour(point) / 2, abs=0.02), point
        checked_colours |= nearby_colours
    assert len(checked_colours) > 1


@pytest.mark.parametrize(
    ("name", "settings", "options", "message"),
    [
        ("phototaxis", {}, {}, "nothing to print"),
        ("phototaxis", {"arena.floor": "grey", "arena.enclosure": [900, 900]}, {}, "too large"),
        ("sequence", {"arena.stripes.count": 120}, {}, "too large"),
        ("sequence", {}, {"paper": "a9"}, "--paper"),
        ("sequence", {}, {"grey": float("nan")}, "--grey"),
    ],
)
def test_unprintable_floor_is_refused(name, settings, options, message):
    with pytest.raises(InputError, match=message):
        render_task_floor(name, settings, **options)


@pytest.mark.parametrize("setting", ["errors.scale=2", "time_limit=300", "network.nodes=30"])
def test_floor_command_refuses_setting_without_effect_on_pdf(tmp_path, setting):
    with pytest.raises(InputError, match=f"{setting.split('=')[0]}: has no effect"):
        floor("line_following", tmp_path / "floor.pdf", settings=[setting])
    assert not list(tmp_path.iterdir())
