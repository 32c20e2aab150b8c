"""A task setting that the user gives either takes effect or is refused."""

import pytest

from bn_controller import InputError
from bn_controller.common.files import get_config_path, write_yaml
from bn_controller.search.algorithms.registry import ALGORITHMS
from bn_trainer import landscape, load_task
from bn_trainer.schema.loader import collect_unused_keys, list_shipped_files, refuse_unused_settings

EXAMPLES = ["01101,1", "10000,0"]


@pytest.mark.parametrize(
    ("name", "settings", "unused_key"),
    [
        ("paper/reach", {"z": 500}, "z"),
        ("paper/reach", {"tau": 3}, "tau"),
        ("paper/reach", {"early_hit": "ignored"}, "early_hit"),
        ("paper/window", {"z": 11, "early_hit": "ignored"}, "early_hit"),
        ("paper/window", {"search.repair": False, "repair_nodes": "all"}, "repair_nodes"),
        ("paper/window", {"alpha": 0.3}, "alpha"),
        ("paper/window", {"tau": 1, "gamma": 3}, "gamma"),
        ("paper/window", {"search.algorithm": "auto", "network.bias": 0.3}, "network.bias"),
        ("paper/density", {"search.algorithm": "auto", "tables": "random"}, "tables"),
        ("paper/density", {"tables": "majority", "network": {"bias": 0.3}}, "network.bias"),
        ("paper/density", {"hold_out": 0.5}, "hold_out"),
        ("paper/density", {"examples": EXAMPLES, "series": 3}, "series"),
        ("paper/density", {"search.budgets": {"sd": 5}}, "search.budgets.sd"),
        ("paper/density", {"search.population": 5}, "search.population"),
        ("thesis/sequence", {"search.budgets.sd": 5, "search.evaluations": 9}, "search.budgets.sd"),
        ("thesis/sequence", {"search.neighbourhoods": 3}, "search.neighbourhoods"),
        ("thesis/sequence", {"search.descents": 3}, "search.descents"),
        ("thesis/sequence", {"search.tenure": 3}, "search.tenure"),
        ("thesis/sequence", {"search": {"algorithm": "ga", "patience": 9}}, "search.patience"),
    ],
)
def test_load_task_refuses_setting_without_effect(name, settings, unused_key):
    with pytest.raises(InputError, match=f"{name}: {unused_key}: has no effect, because"):
        load_task(name, settings)
    saved_task = load_task(name, settings, unchecked=settings)
    assert load_task(saved_task.as_dict()) == load_task(saved_task) == saved_task


def test_load_task_refuses_setting_that_a_later_one_replaces():
    with pytest.raises(InputError, match=r"network\.nodes: the setting `network` replaces it"):
        load_task("paper/reach", {"network.nodes": 9, "network": {"k": 2}})


@pytest.mark.parametrize("name", list_shipped_files("tasks"))
def test_copy_of_shipped_task_loads_with_every_algorithm(name, tmp_path):
    copy_path = tmp_path / "copy.yaml"
    copy_path.write_text(list_shipped_files("tasks")[name].read_text())
    assert load_task(copy_path, {"name": name}) == load_task(name)
    for algorithm in ALGORITHMS:
        assert load_task(copy_path, {"search.algorithm": algorithm}).search.algorithm == algorithm


def test_task_file_value_is_refused_only_if_unused_with_and_without_settings(tmp_path):
    path, data = tmp_path / "task.yaml", {"kind": "trajectory", "z": 7}
    write_yaml(path, data)
    for task in path, data:
        with pytest.raises(InputError, match="z: has no effect, because `goal` is reach"):
            load_task(task, {"search.algorithm": "ga"})
    assert load_task(path, {"goal": "window"}).z == 7
    write_yaml(path, data | {"goal": "window", "search": {"algorithm": "sd", "rewiring": 0.5}})
    for algorithm in "ga", "ils-paper":
        task = load_task(path, {"goal": "reach", "search.algorithm": algorithm})
        assert not task.search.resolve_values().get("rewiring")


def test_shared_setting_is_accepted_if_one_task_uses_it():
    reach, window = (collect_unused_keys(load_task(f"paper/{g}")) for g in ("reach", "window"))
    refuse_unused_settings({"z": 7}, reach, window)
    with pytest.raises(InputError, match="alpha: has no effect"):
        refuse_unused_settings({"alpha": 0.1}, reach, window)


def test_landscape_refuses_search_settings():
    with pytest.raises(InputError, match=r"search\.tolerance: has no effect"):
        landscape("paper/reach", settings={"search.tolerance": 0})


def test_load_task_refuses_other_file_formats_and_types(tmp_path):
    (tmp_path / "network.bnet").write_text("a, b\nb, !a\n")
    for task in tmp_path / "network.bnet", get_config_path("controllers", "sequence.json"):
        with pytest.raises(InputError, match="expected a task file, not"):
            load_task(task)
    with pytest.raises(InputError, match="task: expected"):
        load_task(42)
