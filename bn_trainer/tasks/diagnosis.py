"""Why a robot task is not solved, and what its author can try."""

from collections.abc import Iterator, Mapping

from bn_trainer.core.results import EvaluationResult, FailureKind
from bn_trainer.objective.registry import TERMS
from bn_trainer.schema.robot import RobotTaskSchema

DEAD_END_DIAGNOSIS = (
    "The network has a dead end: after some inputs its wheels never move again. "
    "If the robot should stop for good, add the term `stop`."
)

_MAX_KIND_COUNT = 4
_NEARLY_SOLVED_RATE = 0.8
_ZONE_CAUSES = "visit", "avoid", "stop"


def get_failure_zone(task: RobotTaskSchema, kind: FailureKind) -> str:
    """The name of the zone that a failure concerns, or ""."""
    if kind.cause not in _ZONE_CAUSES:
        return ""
    return task.variant_tasks[kind.variant].arena.zone_names[kind.zone]


def diagnose_failures(
    task: RobotTaskSchema, failed_checks: Mapping[str, EvaluationResult]
) -> Iterator[str]:
    """Sentences about the first of `failed_checks`, which are keyed by backend."""
    if not failed_checks:
        return
    backend, result = next(iter(failed_checks.items()))
    kinds = result.failure_kinds.most_common(_MAX_KIND_COUNT)
    for kind, count in kinds:
        zone = get_failure_zone(task, kind)
        yield (
            f"{count:,} of {result.trials:,} {backend} trials failed "
            + (" or ".join(_list_terms(task, kind)) or "success.error_below")
            + f" at the zone '{zone}'" * bool(zone)
            + f" in variant {kind.variant}" * bool(task.variants)
            + "."
        )
    if backend == "pybullet":
        yield "Only PyBullet fails. Train with larger errors: raise auto.margin, or errors.scale."
        return
    for advice in dict.fromkeys(TERMS[n].schema.ADVICE for n in _list_terms(task, kinds[0][0])):
        yield f"To try: {advice}."
    if result.success_rate >= _NEARLY_SOLVED_RATE:
        yield "Most trials pass, so more --evaluations or another --seed may suffice."
    else:
        yield "`bn-epuck preview` shows the task, and the report shows failed episodes."


def _list_terms(task: RobotTaskSchema, kind: FailureKind) -> list[str]:
    """The term with this cause, or for the cause `time` every goal without one of its own."""
    return [
        name
        for name, term in task.variant_tasks[kind.variant].objective.terms.items()
        if kind.cause == (term.FAILURE_CAUSE[1] if term.FAILURE_CAUSE else "time")
    ]
