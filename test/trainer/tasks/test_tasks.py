"""Properties of the shipped robot tasks, and the errors for invalid task files."""

import numpy as np
import pytest
from support import CASES, MAIN_TASKS, ROBOT_TASKS, build_wired_controller

from bn_controller.common.files import get_config_path
from bn_controller.common.schema import InputError
from bn_controller.network import Rule
from bn_trainer import evaluate, load_task
from bn_trainer.core.options import ExecutionOptions
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.tasks.registry import create_task_kind

ON, OFF = Rule((), "1"), Rule((), "0")


@pytest.mark.parametrize("name", ROBOT_TASKS)
def test_trials_depend_only_on_seed_and_stream(name):
    def sample_trial_bytes(stream, seed):
        trials = task.sample_trials(20, stream.create_generator(seed))
        return trials.robot_parameters.tobytes(), trials.edges.tobytes(), trials.colours.tobytes()

    task = load_task(name)
    assert load_task(task.as_dict()) == task
    assert sample_trial_bytes(RandomStream.SEARCH, 0) == sample_trial_bytes(RandomStream.SEARCH, 0)
    assert len(
        {sample_trial_bytes(stream, seed) for stream in RandomStream for seed in (0, 1)}
    ) == 2 * len(RandomStream)


@pytest.mark.parametrize(
    "name", [name for name in ROBOT_TASKS if "thesis" not in name and name != "navigation"]
)
@pytest.mark.parametrize(("left", "right"), [(OFF, OFF), (OFF, ON), (ON, OFF), (ON, ON)])
def test_shipped_task_fails_a_controller_with_constant_outputs(name, left, right):
    task = load_task(name)
    assert (
        evaluate(
            build_wired_controller(task, left=left, right=right), task, trials=300
        ).success_rate
        < 0.05
    )


@pytest.mark.parametrize("name", ["explore", "line_following", "phototaxis_obstacles"])
def test_table_task_fails_a_stationary_robot(name):
    task = load_task(name)
    stationary_task = load_task(
        name, {f"coupling.outputs.{side}.speeds": [0, 0] for side in ("left", "right")}
    )
    assert evaluate(build_wired_controller(stationary_task), task, trials=100).successes == 0
    assert np.ptp(task.arena.world.compute_bounds(), axis=0).max() <= 1.5


@pytest.mark.parametrize("name", MAIN_TASKS)
def test_shipped_controller_succeeds_on_both_backends(name):
    assert evaluate(name).success_rate >= 0.99
    assert evaluate(name, backend="pybullet", trials=3).successes == 3


def test_evaluate_applies_changed_sensor_errors():
    larger_errors = {
        "errors.proximity_scale": 0.5,
        "errors.proximity_bearing": 30,
        "errors.scale": 2,
    }
    result = evaluate("obstacle_avoidance", settings=larger_errors)
    assert result.success_rate < 0.9
    assert sum(result.failures.values()) == result.trials - result.successes
    assert result.interval[0] < result.success_rate < result.interval[1]


def test_sampled_errors_and_stripes_cover_their_ranges():
    trials = load_task("sequence").sample_trials(5000, np.random.default_rng(0))
    robots, edges = (
        trials.robot_parameters,
        np.where(np.isfinite(trials.edges), trials.edges, np.nan),
    )
    ranges = [
        (robots["wheel_gains"], 0.98, 1.02),
        (robots["axle"], 0.051, 0.057),
        (robots["delay"], 0, 1),
        (robots["proximity_scales"], 0.8, 1.2),
        (np.degrees(np.arctan2(robots["ray_sin"], robots["ray_cos"]))[:, 2], -93, -87),
        (robots["ground_levels"] - (0, 0.5, 1), -0.05, 0.05),
        (robots["lamp_gain"], 0.5, 2),
        (robots["y"], -0.12, 0.12),
        (np.degrees(robots["heading"]), 165, 195),
        (np.diff(edges), 0.3, 0.6),
        ((trials.colours != 2).sum(axis=1), 4, 12),
    ]
    for values, low, high in ranges:
        ends = np.nanmin(values), np.nanmax(values)
        assert ends == pytest.approx((low, high), abs=(high - low) / 100)


def test_thesis_training_trials_have_distinct_patterns_and_opposite_headings():
    rng = np.random.default_rng(0)
    assert (
        len(np.unique(load_task("thesis/sequence").sample_training_trials(rng).colours, axis=0))
        == 10
    )
    headings = (
        load_task("thesis/phototaxis").sample_training_trials(rng).robot_parameters["heading"]
    )
    assert headings[1::2] - headings[::2] == pytest.approx([np.pi] * 5)


def test_evaluation_is_independent_of_job_count():
    assert evaluate("sequence", trials=3000, jobs=1) == evaluate("sequence", trials=3000, jobs=3)
    task = load_task("obstacle_avoidance")
    serial, parallel = (ExecutionOptions("pybullet", jobs) for jobs in (1, 2))
    blind_controller = build_wired_controller(task, left=ON, right=ON)
    assert create_task_kind(task).evaluate_controller(
        blind_controller, 12, 0, serial
    ) == create_task_kind(task).evaluate_controller(blind_controller, 12, 0, parallel)


def test_loader_accepts_equivalent_yaml_spellings_and_encodings(tmp_path):
    text = get_config_path("tasks", "explore.yaml").read_text()
    text = text.replace("0.04}", "4e-2}").replace("400", '"400"').replace("chaotic", "Chaotic")
    path = tmp_path / "mes tâches" / "explore.yaml"
    path.parent.mkdir()
    path.write_text(text + "auto: {prove: on}\n", encoding="utf-8-sig", newline="\r\n")
    assert load_task(path) == load_task("explore")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("objective.stay_on", None, "no 'stay_on' to remove"),
        ("tick", 0.2, "cannot change a trained controller"),
        ("coupling.outputs.left.speeds", [0, 0.1], "cannot change a trained controller"),
    ],
)
def test_evaluate_refuses_a_setting_without_effect(key, value, message):
    with pytest.raises(InputError, match=message):
        evaluate("obstacle_avoidance", settings={key: value})


def test_led_rule_checks_stripes_in_either_direction_outside_a_corridor():
    arena = {"enclosure": [4, 1], "stripes": {"count": 2, "width": 0.5, "colours": ["black"]}}
    changes = {"arena": arena, "start": {"x": 0.1, "y": 0.5, "heading": 0}, "auto.stages": []}
    changes |= {"objective": {"reach": {"point": [3, 0.5]}, "led_rule": "Yes"}, "success": {}}
    task = load_task("sequence", changes | {"errors.scale": 0})
    assert evaluate(build_wired_controller(task, left=ON, right=ON), task, trials=5).failures == {
        "led_rule": 5
    }


ALIAS_EXPANSION = "a0: &a0 [0]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(30)
)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("time_limit", "time_limt", "unknown key 'time_limt'; did you mean 'time_limit'"),
        ("time_limit: 400", "time_limit: 400\ntime_limit: 300", "line 9.*duplicate key"),
        ("time_limit: 400", "time_limit: 1e9", "time_limit: .*at most"),
        ("time_limit: 400", "time_limit: .nan", "time_limit: .*finite"),
        ("time_limit: 400", "time_limit: true", "time_limit: expected a number"),
        ("x: [0, 1.2]", "x: [0, true]", "start.x: expected a number"),
        ("{nodes: 12,", "{<<: {k: 2}, nodes: 12,", "line 22: .*merges"),
        ("time_limit: 400", "time_limit: !!bool soon", "not valid YAML"),
        ("nodes: 12", "nodes: 4", "network.nodes: the coupling alone needs 6"),
        ("k: 3", "k: 12", "network: k = 12"),
        ("x: [0, 1.2], y: [0, 0.8]", "x: 0.33, y: 0.48", "start: .*inside a wall"),
        ("sensors: [2]", "sensors: [8]", "side_right: .*numbered 0 to 7"),
        ("terms: [area,", "terms: [reach,", "success.terms: unknown term 'reach'"),
        ("description:", "x: !!python/object/apply:os.getpid []\ndescription:", "not valid YAML"),
        ("description:", ALIAS_EXPANSION + "description:", "expands past the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_loader_error_names_file_and_key_of_invalid_task(tmp_path, old, new, message):
    path = tmp_path / "mine.yaml"
    path.write_text((CASES / "fixed_table.yaml").read_text().replace(old, new))
    with pytest.raises(InputError, match=f"mine.yaml:.*{message}"):
        load_task(path)
