"""The result of one training run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from bn_controller.controller import Controller
from bn_controller.gate import compute_network_digest
from bn_trainer.core.results import EvaluationResult, Proof, Verdict, are_all_proved, encode_proof
from bn_trainer.optimisation.optimiser import Improvement
from bn_trainer.schema.task import Task

REPORT_FILE = "report.html"


def encode_origin(task: Task, seed: int, backend: str) -> dict[str, Any]:
    """Encode `origin` of controller.json, without the scores. The keys are part of format 1."""
    return {"task": task.as_dict(), "seed": seed, "backend": backend}


@dataclass(frozen=True)
class Run:
    task: Task
    seed: int
    controller: Controller
    search_error: float
    """The optimiser's final error."""
    evaluations: int
    history: list[Improvement]
    verdict: Verdict | None
    """None if the run was stopped before its check finished."""
    folder: Path
    interim_results: dict[str, EvaluationResult] = field(default_factory=dict)
    """The success rate of a stopped run. It never makes the run solved."""

    @property
    def results(self) -> dict[str, EvaluationResult]:
        return self.verdict.results if self.verdict else self.interim_results

    @property
    def error(self) -> float:
        """`auto` has no fixed training trials, so its error is that of the kinematic check."""
        result = self.results.get("kinematic") if self.task.search.algorithm == "auto" else None
        return float(result.error if result else self.search_error)

    @property
    def solved(self) -> bool:
        return self.verdict is not None and bool(self.verdict.solved)

    @property
    def outcome(self) -> Literal["solved", "not solved", "stopped"]:
        return "stopped" if not self.verdict else "solved" if self.solved else "not solved"

    @property
    def proofs(self) -> Sequence[Proof]:
        return self.verdict.proofs if self.verdict else ()

    @property
    def proved(self) -> bool | None:
        """None if the task has no claims, or the run was stopped."""
        return are_all_proved(self.proofs)

    def _repr_html_(self) -> str | None:
        """A notebook shows the body of the report."""
        path = self.folder / REPORT_FILE
        return (
            path.read_text("utf-8").split("<body>")[1].split("</body>")[0]
            if path.exists()
            else None
        )

    def encode_scores(self) -> dict[str, Any]:
        """Encode `origin.scores` of controller.json. The keys are part of format 1."""
        return {
            "error": self.error if math.isfinite(self.error) else None,
            "evaluations": int(self.evaluations),
            "solved": self.solved,
            "finished": self.verdict is not None,
            "checks": {name: result.as_dict() for name, result in self.results.items()},
            "proved": self.proved,
            "proofs": [encode_proof(proof) for proof in self.proofs],
            "ablation": self.verdict.ablation if self.verdict else {},
            "diagnosis": list(self.verdict.diagnosis) if self.verdict else [],
        }

    def store_origin(self, backend: str) -> None:
        """Record the task and the scores in `controller`, bound to its network by a digest."""
        digest = compute_network_digest(self.controller.network)
        origin = encode_origin(self.task, self.seed, backend)
        self.controller.origin = origin | {"scores": self.encode_scores(), "network_digest": digest}
