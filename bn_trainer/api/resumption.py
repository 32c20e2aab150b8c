"""Restoring a saved run, after verifying that its files and the request describe the same work."""

import contextlib
from pathlib import Path

from bn_controller.common.schema import InputError
from bn_controller.controller import Controller
from bn_trainer.core.objective_function import matches_fingerprint
from bn_trainer.optimisation.optimiser import Optimiser
from bn_trainer.schema.comparison import find_differences, resolve_task_settings
from bn_trainer.schema.loader import load_task
from bn_trainer.storage.run_directory import (
    CHECKPOINT_FILE,
    CONTROLLER_FILE,
    RESTART_ADVICE,
    RunDirectory,
    RunSettings,
)

_MISMATCH_ADVICE = "undo the change to settings.yaml, or restore the run's own files"


def restore_run(directory: RunDirectory, requested: RunSettings, optimiser: Optimiser) -> bool:
    """Load the checkpoint into `optimiser`, or raise InputError. No file is modified.

    Returns False if the checkpoint has no fingerprint of its objective.
    """
    path = directory.path
    advice = "resume it unchanged, or start a new run"
    _require_same_work(directory.read_settings(), requested, path, "run", advice)
    checkpoint, controller = directory.read_checkpoint(), None
    if checkpoint and checkpoint.settings:
        source = path / CHECKPOINT_FILE
        _require_same_work(checkpoint.settings, requested, source, "checkpoint", _MISMATCH_ADVICE)
    elif (controller := directory.read_controller()) and (origin := _decode_origin(controller)):
        source = path / CONTROLLER_FILE
        _require_same_work(origin, requested, source, "controller", _MISMATCH_ADVICE)
    if not checkpoint:
        return True
    with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError, OverflowError):
        optimiser.restore_snapshot(checkpoint.snapshot)
        if checkpoint.settings or (
            directory.precedes_history(optimiser.history)
            and _precedes_search(controller, optimiser, requested)
        ):
            return checkpoint.settings is not None
    raise InputError(f"{path / CHECKPOINT_FILE}: belongs to another run; {RESTART_ADVICE}")


def _decode_origin(controller: Controller) -> RunSettings | None:
    with contextlib.suppress(KeyError, ValueError):
        origin = controller.origin
        return RunSettings(seed=origin["seed"], backend=origin["backend"], task=origin["task"])
    return None


def _precedes_search(
    controller: Controller | None, optimiser: Optimiser, settings: RunSettings
) -> bool:
    """Whether `controller` can be from the state of `optimiser`, or from an earlier one."""
    # The checkpoint of `auto` on a robot task omits the restart in progress.
    if not controller or settings.task["search"]["algorithm"] == "auto":
        return True
    evaluation_count = controller.origin.get("scores", {}).get("evaluations", 0)
    if evaluation_count == optimiser.evaluation_count:
        return controller.network.rules == optimiser.best_network.rules
    return evaluation_count < optimiser.evaluation_count


def _require_same_work(
    saved: RunSettings, requested: RunSettings, source: Path, subject: str, advice: str
) -> None:
    """Only the budget may differ, upwards, and not for `auto`, which allocates it in advance."""
    saved_task, task = (load_task(each.task, source=source) for each in (saved, requested))
    budget, saved_search = task.search.resolve_values()["evaluations"], saved_task.search
    if saved_search.algorithm != "auto" and budget > saved_search.resolve_values()["evaluations"]:
        saved_task = load_task(saved_task, {"search.evaluations": budget})
    saved_values, values = [
        {"seed": each.seed, "backend": each.backend, **resolve_task_settings(each_task)}
        for each, each_task in ((saved, saved_task), (requested, task))
    ]
    for key, saved_value, value in find_differences(saved_values, values):
        raise InputError(
            f"{source}: {key}: the {subject} has {saved_value!r:.60}, not {value!r:.60}; {advice}"
        )
    if not matches_fingerprint(saved.objective, requested.objective):
        raise InputError(
            f"{source}: objective: the {subject} has another function, or code or data that the "
            f"function uses has changed; {advice}"
        )
