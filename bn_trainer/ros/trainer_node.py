"""One training run as a node. The search has its own thread, so the node stays responsive."""

import json
import math
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from std_msgs.msg import Float64, String
from std_srvs.srv import Trigger

from bn_controller.common.schema import InputError
from bn_controller.controller import Controller
from bn_controller.ros.node import Node
from bn_controller.ros.topics import LATCHED
from bn_trainer.api.training import Progress, train
from bn_trainer.ros.arguments import TRAINING_ARGUMENTS
from bn_trainer.ros.deployment import Deployer
from bn_trainer.ros.drawing import TrainingDrawing
from bn_trainer.schema.loader import load_task, parse_settings
from bn_trainer.storage.run_directory import RunDirectory

REPORT_PERIOD = 0.2
CONTROLLER_PERIOD = 2.0  # each new controller restarts the simulated robot's trial
LOG_PERIOD = 5.0

# A quoted string, the whitespace before a KEY=, or any other character.
_SET_TOKEN = re.compile(r"""(?s)'[^']*'|"[^"]*"|(?P<separator>\s+(?=['"]?[\w.-]+=(?!=)))|.""")
_QUOTED_ASSIGNMENT = re.compile(r"""(?s)^([\w.-]+=)?(['"])(.*)\2$""")


class TrainerNode(Node):
    def __init__(self, namespace: str | None = None, **parameters: Any) -> None:
        super().__init__("trainer_node", namespace, **parameters)
        values: dict[str, Any] = {
            name: self.declare_constant(name, *argument)  # type: ignore[type-var]
            for name, argument in TRAINING_ARGUMENTS.items()
        }
        self._linger = self.declare_constant("linger", False, "Whether to stay up after training.")
        is_watched = self.declare_constant("watch", False, "Refuse a task that has no robot.")
        robot_namespace = self.declare_constant("deploy_to", "", "The physical robot's namespace.")
        self.reject_unknown_parameters()
        seed, settings = values.pop("seed"), parse_set_parameter(values.pop("set"))
        arguments = {name: value for name, value in values.items() if value}
        if is_watched or robot_namespace:
            _require_robot(arguments, settings, "watch" if is_watched else "deploy_to")

        self._progress_publisher = self.create_publisher(String, "~/progress", LATCHED)
        self._error_publisher = self.create_publisher(Float64, "~/error", LATCHED)
        self._controller_publisher = self.create_publisher(String, "best_controller", LATCHED)
        self.create_service(Trigger, "~/stop", self._handle_stop)
        self._drawing = TrainingDrawing(self)
        self.best_controller: Controller | None = None
        if robot_namespace:
            Deployer(self, robot_namespace, lambda: self.best_controller)
        self._progress: Progress | None = None
        self._published_state: tuple[float, str] | None = None
        self._next_publish_time = 0.0
        self._stop_event = threading.Event()
        self._executor = ThreadPoolExecutor(1)
        self._training_future = self._executor.submit(
            train,
            seed=None if seed == -1 else seed,
            settings=settings,
            progress=self._handle_progress,
            stop=self._stop_event,
            **arguments,
        )
        self._timer = self.create_steady_timer(REPORT_PERIOD, self._report_progress)

    def close(self) -> None:
        self._stop_event.set()
        self._executor.shutdown()
        self._drawing.close()
        if not self._timer.is_canceled():
            self._report_result()
        self.flush_publishers(self._progress_publisher, self._controller_publisher)

    def _handle_stop(self, *_: object) -> Trigger.Response:
        if self._training_future.done():
            return Trigger.Response(success=False, message="the run has already ended")
        self._stop_event.set()
        return Trigger.Response(success=True, message="stopping; the best controller is kept")

    def _handle_progress(self, progress: Progress) -> None:
        """Runs in the search's thread, the only one that may call `build_best_controller`."""
        search_state = progress.error, progress.stage
        if search_state != self._published_state and time.monotonic() >= self._next_publish_time:
            self._published_state = search_state
            self._next_publish_time = time.monotonic() + CONTROLLER_PERIOD
            self._publish_controller(progress.build_best_controller())
        self._drawing.record_progress(progress)
        self._progress = progress

    def _publish_controller(self, controller: Controller) -> None:
        self.best_controller = controller
        self._controller_publisher.publish(String(data=controller.to_json()))
        self._drawing.set_controller(controller)

    def _report_progress(self) -> None:
        if self._training_future.done():
            self._report_result()
            self.is_finished = not self._linger
        elif progress := self._progress:
            stage, evaluation_count = progress.stage or "searching", progress.evaluations
            counts = {"evaluations": evaluation_count, "budget": progress.budget}
            self._publish_progress(stage, progress.error, progress.folder, **counts)
            line = f"{stage}: error {progress.error:.4g} after {evaluation_count:,} evaluations"
            self.get_logger().info(
                line if evaluation_count else "starting; a first run has to compile",
                throttle_duration_sec=LOG_PERIOD,
            )

    def _report_result(self) -> None:
        self._timer.cancel()
        run = self._training_future.result()
        self._publish_controller(run.controller)
        scores = {key: value for key, value in run.encode_scores().items() if key != "error"}
        stage = "finished" if run.verdict else "stopped"
        self._publish_progress(stage, run.error, run.folder, **scores)
        outcome = ("solved" if run.solved else "not solved") if run.verdict else "stopped"
        self._drawing.set_outcome(outcome)
        logger, path = self.get_logger(), run.folder.resolve() / "controller.json"
        for name, result in run.results.items():
            logger.info(f"{name}: {result.successes} of {result.trials} trials passed")
        logger.info(f"{outcome} after {run.evaluations:,} evaluations: {path}")

    def _publish_progress(self, stage: str, error: float, directory: Path, **fields: Any) -> None:
        is_finite, path = math.isfinite(error), str(directory.resolve())
        report = {"stage": stage, "error": error if is_finite else None, "folder": path}
        self._progress_publisher.publish(String(data=json.dumps(report | fields)))
        if is_finite:
            self._error_publisher.publish(Float64(data=error))


def _require_robot(arguments: dict[str, Any], settings: dict[str, Any], parameter: str) -> None:
    """Raise InputError, naming `parameter`, if `train(**arguments)` has a task without a robot."""
    source = arguments.get("task")
    if not source and arguments.get("resume") and arguments.get("out"):
        source = RunDirectory(arguments["out"]).read_settings().task
    if source and (task := load_task(source, settings, unchecked=settings)).kind != "robot":
        raise InputError(f"parameter {parameter}: has no effect, because {task.name} has no robot")


def parse_set_parameter(text: str) -> dict[str, Any]:
    """Parse `KEY=VALUE KEY=VALUE`. A value extends to the next KEY= outside brackets and quotes.

    Quotes around a whole value or assignment are removed, as a shell does for `--set`.
    """
    assignments, depth = [""], 0
    for token in _SET_TOKEN.finditer(text.strip()):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if token["separator"] and not depth:
            assignments.append("")
        else:
            assignments[-1] += token[0]
    return parse_settings(_QUOTED_ASSIGNMENT.sub(r"\1\3", item) for item in assignments if item)
