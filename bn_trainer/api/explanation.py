"""`explain`: a controller's rules, state machines and proofs."""

from collections.abc import Mapping
from typing import Any

from bn_trainer.api.evaluation import ControllerSource, load_controller, load_controller_and_task
from bn_trainer.reports.explanation import DisplayedExplanation
from bn_trainer.schema.floor_assumptions import FloorAssumptions
from bn_trainer.schema.loader import TaskSource, refuse_unused_settings
from bn_trainer.schema.robot import require_robot_task
from bn_trainer.verification.claims import prove_claims
from bn_trainer.verification.explanation import Explanation


def explain(
    controller: ControllerSource,
    task: TaskSource | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
) -> Explanation:
    """Simplify a controller, find its state machines, and try to prove what its task claims.

    The task is the one that it was trained on, unless another is given.
    """
    policy = load_controller(controller)
    proofs = []
    if policy.coupling.outputs and (task or settings or "task" in policy.origin):
        robot_task = require_robot_task(load_controller_and_task(controller, task, settings)[1])
        unused_keys = dict.fromkeys(
            ("search", "auto", "training", "check"), "explain does not train or check a run"
        )
        if not FloorAssumptions.from_task(robot_task):
            unused_keys |= dict.fromkeys(
                ("errors", "start", "time_limit"),
                "only the LED proof uses it, and this task has none",
            )
        refuse_unused_settings(settings, unused_keys)
        proofs = prove_claims(policy, robot_task)
    return DisplayedExplanation.from_controller(policy, proofs)
