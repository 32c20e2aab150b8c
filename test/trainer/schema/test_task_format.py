"""Zones, variants and the defaults for `coupling` and `network`: loading, refusal and reports."""

import json

import numpy as np
import pytest
from matplotlib.image import imread
from support import QUICK_CHECK, UNCOUPLED_TASKS, build_wired_controller, create_runner

from bn_controller import InputError
from bn_controller.network import Rule
from bn_trainer import load_task
from bn_trainer.cli.preview import preview
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.reports.robot import build_robot_sections
from bn_trainer.tasks.feasibility import validate_feasibility

CLOSING_WALL = [[[0.3, [-0.2, -0.1]], [0.3, [1.1, 1.2]]]]
SPIN = {name: {"wheel": name, "speeds": [-0.05, 0.05]} for name in ("left", "right")}


@pytest.mark.parametrize("name", UNCOUPLED_TASKS)
def test_shipped_task_is_feasible_and_round_trips_through_json(name):
    validate_feasibility(task := load_task(name))
    assert load_task(json.loads(json.dumps(task.as_dict()))) == task


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("clutter", {"arena.obstacles.0.count": [3, 40]}, "arena.obstacles.0: no room"),
        ("clutter", {"arena.obstacles.0.radius": [0.06, 0.03]}, "obstacles.0.radius: write the"),
        ("clutter", {"arena.zones.goal.centre.0": [2, 1]}, "zones.goal.centre.0: write the"),
        ("clutter", {"arena.zones.goal.centre": [True, 0.5]}, "expected a number"),
        ("clutter", {"arena.zones.goal.count": 2}, "zones.goal: unknown key 'count'"),
        ("clutter", {"arena.zones.goal.centre": "goal"}, "zones.goal.centre: the names form a"),
        ("clutter", {"arena.lamps.0.position": "gaol"}, "lamps.0.position: .*did you mean 'goal'"),
        ("clutter", {"objective.visit.zones": ["x"]}, "objective.visit.zones: unknown zone 'x'"),
        ("clutter", {"objective.avoid.zones": ["x"]}, "objective.avoid.zones: unknown zone"),
        ("clutter", {"objective.reach.point": "x"}, "objective.reach.point: unknown zone"),
        ("clutter", {"objective.reach.point": [[1, 1.2], 0.5]}, "reach.point: give the ranges to"),
        ("clutter", {"start.origin": "x"}, "start: origin: unknown zone"),
        ("clutter", {"start.origin": "goal"}, "start: the robot would start outside"),
        ("clutter", {"start": {"origin": "goal"}}, "visit.zones: every start is in 'goal'"),
        ("clutter", {"arena.walls": CLOSING_WALL}, "visit.zones: walls .* 16 of 16 sampled"),
        ("clutter", {"arena.zones.goal.centre.0": [1.8, 2]}, "visit.zones: walls keep"),
        ("foraging", {"time_limit": 30}, "objective.visit: the zones are too far"),
        ("shelter", {"objective.stop.zone": "x"}, "objective.stop.zone: unknown zone"),
        ("shelter", {"objective.stop.seconds": 400}, "objective.stop: no time"),
        ("shelter", {"coupling.outputs": SPIN}, "objective.stop: .* the left wheel to 0"),
        ("shelter", {"objective.stop_at_goal": False}, "stop_at_goal: has no effect"),
        ("shelter", {"objective.avoid.zones": ["shelter"]}, "avoid.zones: 'shelter' is also"),
        ("shelter", {"arena.gap": 0.1}, "arena.gap: has no effect"),
        ("shelter", {"arena.zones.shelter.angle": 5}, "shelter.angle: has no effect"),
        ("shelter", {"network.bias": 0.5}, "network.bias: has no effect"),
        ("u_trap", {"objective.near_wall": {"within": 0.01, "share": 1}}, "near_wall.share: the"),
        ("t_maze", {"arena.zones.right_arm.centre": [0, 0.1]}, "variants.0: .*starts in the zone"),
        ("t_maze", {"variants.1.time_limit": 9}, "variants.1: time_limit: a variant may change"),
        ("t_maze", {"variants.1.arena.patchs": []}, "variants.1: arena: .*did you mean 'patches'"),
        ("t_maze", {"variants.1.arena.patches.3.colour": "grey"}, "variants.1: arena.patches.3"),
        ("t_maze", {"variants.1.arena": {}}, "variants.1: arena.patches: the key `arena` replaces"),
        (
            "t_maze",
            {"variants.1.objective.visit.zones": ["x"]},
            "variants.1: objective.visit.zones",
        ),
        ("t_maze", {"variants.1.objective.avoid.zones": None}, "variants.1: .*'right_arm' is also"),
        ("t_maze", {"variants.1.start": {"x": 0.1}}, "variants.1: start: the robot would start"),
        ("t_maze", {"variants.1.start.bearing": 9}, "variants.1.start.bearing: has no effect"),
        ("t_maze", {"variants.0.arena.patches": [], "arena.patches.0.angle": 9}, "every variant"),
        ("t_maze", {"variants": []}, "variants: .*at least 1"),
    ],
)
def test_invalid_task_is_refused_with_its_key(name, settings, message):
    with pytest.raises(InputError, match=message):
        validate_feasibility(load_task(name, settings))


def test_key_that_one_variant_uses_is_accepted():
    assert load_task("t_maze", {"errors.ground_spot": 0.01}).errors.ground_spot == 0.01


def test_variants_are_balanced_within_a_batch_and_equally_likely_to_come_first():
    task, rng = load_task("t_maze"), np.random.default_rng(0)
    batches = [task.sample_trials(5, rng) for _ in range(60)]
    assert {int(batch.variants.sum()) for batch in batches} == {2, 3}
    assert 20 <= sum(batch.variants[0] for batch in batches) <= 40
    for trial in batches[0].list_trials():
        assert len(trial.world.patches.shapes) == 1 - trial.variant


def test_time_factor_measures_the_path_to_a_sampled_zone():
    objective = {"reach": {"point": "goal", "within": 0.1}}
    task = load_task("clutter", {"objective": objective, "time_limit": None, "time_factor": 2})
    trials = task.sample_trials(5, np.random.default_rng(0))
    goals = np.column_stack([trials.zones[:, 0]["x"], trials.zones[:, 0]["y"]])
    outcomes = create_runner(task, build_wired_controller(task)).run_episodes(trials)
    expected = 2 * np.hypot(*(goals - trials.positions).T) / 0.005
    assert outcomes["ticks"] == pytest.approx(expected, abs=1)


def test_default_coupling_covers_every_variant():
    def list_senses(task):
        return {entry["sense"] for entry in task.as_dict()["coupling"]["inputs"].values()}

    assert list_senses(load_task("wall_following")) == {"proximity"}
    task = load_task("t_maze", {"variants.1.arena.lamps": [{"position": "left_arm"}]})
    assert list_senses(task) == {"proximity", "ground", "light"}


@pytest.mark.parametrize(
    ("task", "settings", "expected"),
    [
        ("foraging", {}, ("rules", 64, 12)),
        ("foraging", {"network.nodes": 8}, ("rules", 8, 7)),
        ("foraging", {"search.algorithm": "sd"}, (None, None, 3)),
        ("foraging", {"auto.genome": "tables"}, ("tables", None, 3)),
        ("thesis/phototaxis", {"network": None}, (None, 20, 3)),
    ],
)
def test_genome_and_network_defaults(task, settings, expected):
    data = load_task(task, settings).as_dict()
    genome, nodes, k = expected
    nodes = nodes or len(data["coupling"]["inputs"]) + len(data["coupling"]["outputs"]) + 6
    assert (data["auto"].get("genome"), data["network"]["nodes"], data["network"]["k"]) == (
        genome,
        nodes,
        k,
    )


def test_report_shows_failed_episodes_by_variant_and_zone():
    task = load_task("t_maze", QUICK_CHECK | {"time_limit": 2})
    forward = build_wired_controller(task, left_forward=Rule((), "1"), right_forward=Rule((), "1"))
    sections = build_robot_sections(task, forward, 0, ExecutionOptions())
    typical, failed = next(sections), next(sections)
    assert failed.text.startswith("50 of 50 unseen trials failed")
    for section in typical, failed:
        assert {axes.get_title() for axes in section.figures[0].axes} == {
            "variant 0: failed (visit left_arm), 2 s",
            "variant 1: failed (visit right_arm), 2 s",
        }


def test_preview_draws_goal_and_forbidden_zones_and_starts(tmp_path):
    preview("t_maze", tmp_path / "preview.png", trials=2)
    pixels = np.rint(255 * imread(tmp_path / "preview.png")[..., :3]).reshape(-1, 3)
    for colour in "1a9641", "d7191c", "1f77b4":
        assert (pixels == list(bytes.fromhex(colour))).all(axis=1).sum() > 100
