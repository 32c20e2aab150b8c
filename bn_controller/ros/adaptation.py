"""What a controller node publishes and saves while it adapts."""

import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from std_msgs.msg import Float64
from visualization_msgs.msg import Marker

from bn_controller.adaptation.controller import AdaptiveController
from bn_controller.ros import markers
from bn_controller.ros.node import Node

SCORE_TOPIC = "adaptation_score"


class AdaptationRecorder:
    """Saves the incumbent after each epoch, in a new directory under ./runs."""

    def __init__(self, node: Node) -> None:
        self._node, self._publisher = node, node.create_publisher(Float64, SCORE_TOPIC, 100)
        self._executor = ThreadPoolExecutor(1)  # so that a large file delays no tick
        self._controller: AdaptiveController | None = None
        self._epoch_count = 0

    def set_controller(self, controller: AdaptiveController) -> None:
        (parent := Path("runs").absolute()).mkdir(exist_ok=True)
        directory = tempfile.mkdtemp(prefix=time.strftime("adapt-%Y%m%d-%H%M%S-"), dir=parent)
        self._controller, self._epoch_count = controller, 0
        self._path = Path(directory, "controller.json")
        controller.build_incumbent().save(self._path)
        self._node.get_logger().info(f"adapting; the best network so far is {self._path}")

    def record_tick(self) -> None:
        controller = self._controller
        if controller and controller.loop.status.epoch_count > self._epoch_count:
            self._epoch_count = int(controller.loop.status.epoch_count)
            self._publisher.publish(Float64(data=float(controller.loop.status.last_score)))
            genome, path = controller.copy_incumbent(), self._path
            future = self._executor.submit(lambda: controller.build_incumbent(genome).save(path))
            future.add_done_callback(self._log_failure)

    def draw_score(self) -> Marker:
        score = self._controller.loop.status.last_score if self._controller else 0
        text = f"epoch {self._epoch_count}: score {score:.2f}" if self._epoch_count else "adapting"
        y = markers.PANEL_Y - 1.3 * markers.PANEL_RADIUS
        return markers.create_text_marker("adaptation", text, markers.NETWORK_X, y)

    def close(self) -> None:
        self._executor.shutdown()

    def _log_failure(self, future: Future[None]) -> None:
        if error := future.exception():
            self._node.get_logger().error(f"the adapted network was not saved: {error}")
