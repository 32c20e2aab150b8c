"""Robot tasks that cannot be met, and settings that have no effect, are refused."""

import re
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CASES, ROBOT_TASKS, STAGED_SEQUENCE

from bn_controller.common.files import get_config_path
from bn_controller.common.schema import InputError
from bn_trainer import evaluate, load_task, train
from bn_trainer.tasks.registry import create_task_kind

DISTANCE, LAST_STRETCH = CASES / "distance.yaml", CASES / "last_stretch.yaml"
ROOM = [[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]
PILLAR = {"centre": [0.8, 0.2], "radius": 0.16}


@pytest.mark.parametrize(
    ("task", "settings", "expected_message"),
    [
        ("obstacle_avoidance", {"check.share": 0, "check.pybullet_trials": 0}, "check.share: 0 "),
        ("obstacle_avoidance", {"check.share": 1e-9}, "check.share"),
        ("obstacle_avoidance", {"check.pybullet_share": 0}, "check.pybullet_share"),
        ("explore", {"start.x": [0, 3]}, "start: .*outside the enclosure: start.x"),
        ("explore", {"start.x": [2, 3]}, "start: .*outside the enclosure: start.x"),
        ("explore", {"start.y": [-0.05, 0.8]}, "start: .*outside the enclosure: start.y"),
        ("phototaxis", {"start.bearing": [15, 92]}, "start: .*outside the enclosure"),
        ("obstacle_avoidance", {"start.y": [-0.12, 0.3]}, "start: .*outside the corridor"),
        ("obstacle_avoidance", {"start.x": [-0.01, 6]}, "start: .*outside the corridor"),
        ("sequence", {"start.distance": 0.6, "start.bearing": 0}, "outside the corridor"),
        ("thesis/phototaxis", {"training.starts.2.distance": [4, 8]}, "training.starts.2: "),
        (DISTANCE, {"arena": {"walls": [ROOM]}, "start.x": [0.5, 1.2]}, "start: .*closed wall"),
        (DISTANCE, {"start.x": [0, 0.0378]}, "start: only .* is clear"),
        ("phototaxis", {"objective.reach.point": [9, 9]}, "objective.reach.point: walls"),
        ("phototaxis", {"objective.reach.within": 0.02}, "objective.reach.within is 0.02"),
        ("phototaxis", {"time_limit": 60}, "objective.reach.point: .*time_limit"),
        ("thesis/phototaxis", {"objective.reach.point": [9, 9]}, "error_below.*reach.point"),
        ("thesis/obstacle_avoidance", {"time_limit": 60}, "error_below.*time_limit"),
        (CASES / "through_wall.yaml", {}, "objective.reach.point: walls"),
        (LAST_STRETCH, {"arena.obstacles": [PILLAR]}, "objective.reach.point: walls"),
        ("obstacle_avoidance", {"time_factor": 0.9}, "objective.exit: .*time_factor"),
        ("obstacle_avoidance", {"arena.walls": [[[3, -0.2], [3, 0.2]]]}, "exit: .*blocks"),
        ("explore", {"objective.area.square_metres": 5}, "area.square_metres: 5 exceeds"),
        ("explore", {"objective.area.square_metres": 0.97}, "area.square_metres: 0.97 exceeds"),
        ("explore", {"time_limit": 30}, "area.square_metres: .*time_limit"),
        ("explore", {"objective.area.cell": 1}, "objective.area.cell: .*stationary"),
        (DISTANCE, {"objective.distance.metres": 13}, "distance.metres: .*time_limit"),
        (DISTANCE, {"arena.enclosure": [0.2, 0.2]}, "distance.metres: .*confine"),
        (DISTANCE, {"coupling.outputs": {"leds": {"leds": [0]}}}, "no speed for the left or right"),
        (DISTANCE, {"coupling.outputs.left.speeds": [0, 0]}, "no speed for the left wheel"),
        ("line_following", {"objective.stay_on.colour": "grey"}, "stay_on.colour: .*no grey"),
        (LAST_STRETCH, {"objective.stay_on": {}}, "objective.stay_on.share"),
        ("sequence", {"arena.stripes.colours": ["black"]}, "led_rule.sequence: .*no grey"),
        (LAST_STRETCH, {"arena.patches.0.centre": [2, 0.2]}, "led_rule.sequence: .*no black"),
    ],
    ids=lambda value: re.sub(r"[^\w.]+", "_", str(getattr(value, "stem", value)))[:40],
)
def test_train_refuses_a_task_that_cannot_be_met(tmp_path, task, settings, expected_message):
    with pytest.raises(InputError, match=expected_message):
        train(task, out=tmp_path / "run", settings=settings, evaluations=1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("task", "settings"),
    [(name, {}) for name in (*ROBOT_TASKS, DISTANCE, LAST_STRETCH)]
    + [
        ("obstacle_avoidance", {"time_factor": 1}),
        ("obstacle_avoidance", {"arena.walls": [[[3, -0.25], [3, 0.17]]]}),  # an 8 cm opening
        ("phototaxis", {"objective.reach.within": 0.055}),  # the corner is 0.052 from the centre
        ("phototaxis", {"arena.enclosure": [1000, 1000]}),
        ("explore", {"objective.area.square_metres": 0.9}),
        (DISTANCE, {"arena": {}, "objective": {"reach": {"point": [9, 0]}}}),
        (DISTANCE, {f"coupling.outputs.{side}.speeds": [-0.1, 0] for side in ("left", "right")}),
    ],
    ids=lambda value: re.sub(r"[^\w.]+", "_", str(getattr(value, "stem", value)))[:40],
)
def test_validation_accepts_a_task_that_can_be_met(task, settings):
    assert create_task_kind(load_task(task, settings)).validate_training() is None


def build_ranges(low, high):
    return st.lists(st.floats(low, high), min_size=2, max_size=2).map(sorted)


@given(build_ranges(-1, 6), build_ranges(-1, 2), build_ranges(-400, 400))
def test_accepted_start_gives_only_positions_inside_the_enclosure(x, distance, bearing):
    data = load_task("phototaxis").as_dict()
    try:
        task = load_task(
            data | {"start": {"x": x, "y": 1, "distance": distance, "bearing": bearing}}
        )
        robots = task.sample_trials(500, np.random.default_rng(0)).robot_parameters
    except InputError:
        return
    assert all(0 < robots[axis].min() <= robots[axis].max() < 5 for axis in "xy")


def test_evaluate_accepts_a_time_limit_that_is_too_short_to_succeed():
    assert evaluate("phototaxis", trials=5, settings={"time_limit": 1}).failures == {"time": 5}


def test_train_names_both_remedies_when_pybullet_is_missing(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pybullet", None)
    with pytest.raises(InputError, match=r"pip install pybullet.*check\.pybullet_trials=0"):
        train("obstacle_avoidance", out=tmp_path / "run")
    assert not list(tmp_path.iterdir())
    create_task_kind(
        load_task("obstacle_avoidance", {"check.pybullet_trials": 0})
    ).validate_training()
    assert evaluate("obstacle_avoidance", trials=5).successes == 5


@pytest.mark.parametrize("name", ["obstacle_avoidance", STAGED_SEQUENCE])
@pytest.mark.parametrize("value", [None, "none", "None", "off", False])
def test_disabled_term_is_removed_from_the_whole_task(name, value):
    task = load_task(name, {"objective.no_contact": value})
    assert "no_contact" not in str(task.as_dict())
    assert len(task.auto.stages) == len(load_task(name).auto.stages)


def test_evaluate_ignores_contacts_once_the_term_is_removed():
    settings = {"errors.scale": 5}
    assert "wall" in evaluate("obstacle_avoidance", trials=200, settings=settings).failures
    settings |= {"objective.no_contact": "none"}
    assert "wall" not in evaluate("obstacle_avoidance", trials=200, settings=settings).failures
    assert evaluate("sequence", trials=5, settings={"objective.led_rule": "none"}).error == 0


def test_term_without_a_value_takes_its_defaults(tmp_path):
    path = tmp_path / "task.yaml"
    path.write_text(DISTANCE.read_text().replace("no_contact: {}", "no_contact: "))
    assert load_task(path).objective == load_task(DISTANCE).objective


@pytest.mark.parametrize(
    ("task", "key", "value", "other_settings"),
    [
        ("obstacle_avoidance", "training.trials", 500, {}),
        ("obstacle_avoidance", "training.aggregate", "worst", {}),
        ("obstacle_avoidance", "auto.trials", 50, {"search.algorithm": "ga"}),
        ("thesis/obstacle_avoidance", "auto.margin", 3, {}),
        ("thesis/obstacle_avoidance", "auto.margin", 3, {"search.algorithm": "auto"}),
        ("thesis/obstacle_avoidance", "errors.wheel_noise", 0.4, {}),
        ("thesis/obstacle_avoidance", "objective.reach.within", 0.4, {}),
        ("thesis/obstacle_avoidance", "training.starts.5.heading", 9, {"training.trials": 5}),
        (STAGED_SEQUENCE, "network.nodes", 100, {"auto.stages.1.nodes": 8}),
        ("sequence", "coupling.outputs.leds.speeds", [0, 0.1], {}),
        ("sequence", "proof.stripe_ticks", [1, 2], {}),
        ("sequence", "proof.flicker", True, {"proof.misread": 0}),
        ("obstacle_avoidance", "check.pybullet_share", 0.8, {"check.pybullet_trials": 0}),
        ("obstacle_avoidance", "proof.misread", 2, {}),
        ("obstacle_avoidance", "auto.prove", False, {}),
        ("obstacle_avoidance", "errors.light_noise", 0.1, {}),
        ("obstacle_avoidance", "start.bearing", 90, {}),
        ("obstacle_avoidance", "objective.stop_at_goal", False, {}),
        ("explore", "arena.obstacles.0.angle", 45, {}),
    ],
)
def test_setting_without_effect_is_refused(task, key, value, other_settings):
    load_task(task, other_settings)
    with pytest.raises(InputError, match=f"{key}: has no effect"):
        load_task(task, other_settings | {key: value})


@pytest.mark.parametrize("name", ROBOT_TASKS)
def test_copy_of_a_shipped_task_loads_under_any_algorithm(tmp_path, name):
    path = tmp_path / "task.yaml"
    path.write_text(get_config_path("tasks", f"{name}.yaml").read_text())
    for algorithm in "auto", "ga":
        task = load_task(path, {"search.algorithm": algorithm})
        assert load_task(task.as_dict()) == task
    assert load_task(path).objective == load_task(name).objective
