"""The trainer's only route to a physical robot: two services that a user has to call."""

import copy
import math
from collections.abc import Callable
from functools import partial

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from std_msgs.msg import String
from std_srvs.srv import Trigger

from bn_controller.controller import Controller
from bn_controller.gate import find_refusal_reason
from bn_controller.ros.bridge_node import DIAGNOSTICS_TIMEOUT
from bn_controller.ros.controller_node import FORCE_KEY
from bn_controller.ros.driver import BRIDGE_NODE_NAME
from bn_controller.ros.node import Node
from bn_controller.ros.topics import LATCHED
from bn_controller.sensors import NO_BOARD, SENSOR_COUNTS


class Deployer:
    """Serves `deploy` and `force_deploy` for the bridge and controller node in `namespace`."""

    def __init__(
        self, node: Node, namespace: str, get_best: Callable[[], Controller | None]
    ) -> None:
        self._node, self._get_best = node, get_best
        self._namespace = f"/{namespace}/".replace("//", "/")
        self._publisher = node.create_publisher(String, f"{self._namespace}controller", LATCHED)
        self._bridge_status, self._bridge_status_time = DiagnosticStatus(), -math.inf
        node.create_subscription(DiagnosticArray, "/diagnostics", self._handle_diagnostics, 10)
        node.create_service(Trigger, "deploy", partial(self._deploy_controller, False))
        node.create_service(Trigger, "force_deploy", partial(self._deploy_controller, True))

    def _handle_diagnostics(self, diagnostics: DiagnosticArray) -> None:
        for status in diagnostics.status:
            if status.name == self._namespace + BRIDGE_NODE_NAME:
                self._bridge_status = status
                self._bridge_status_time = self._node.get_monotonic_time()

    def _deploy_controller(self, force: bool, *_: object) -> Trigger.Response:
        controller = self._get_best()
        if controller is None:
            return Trigger.Response(message="there is no network yet")
        if force:
            controller = copy.copy(controller)
            controller.origin = controller.origin | {FORCE_KEY: True}
        elif reason := find_refusal_reason(controller):
            return Trigger.Response(
                message=f"the network must not move a physical robot: {reason}; wait for a solved "
                "run with the full check, or call force_deploy to run it regardless"
            )
        if fault := self._find_start_fault(controller):
            return Trigger.Response(message=fault)
        self._publisher.publish(String(data=controller.to_json()))
        message = f"sent to the robot at {self._bridge_status.hardware_id}"
        self._node.get_logger().info(f"deployed: {message}")
        return Trigger.Response(success=True, message=message)

    def _find_start_fault(self, controller: Controller) -> str:
        """Why the robot cannot start now, or "". A delayed start would be unexpected."""
        if self._node.get_monotonic_time() - self._bridge_status_time > DIAGNOSTICS_TIMEOUT:
            return f"no bridge_node is running in {self._namespace}"
        if self._bridge_status.level == DiagnosticStatus.ERROR:
            return f"the robot is not ready: {self._bridge_status.message}"
        values = {pair.key: pair.value for pair in self._bridge_status.values}
        if controller.coupling.needs_board:
            return f"the controller cannot run: {NO_BOARD}"
        for sense in SENSOR_COUNTS:
            if controller.coupling.list_used_sensors(sense) and values.get(sense) != "ok":
                advice = values.get(sense, "none have arrived yet")
                return f"the controller needs {sense} readings, but {advice}"
        if not self._publisher.get_subscription_count():
            return f"no controller_node is running in {self._namespace}"
        return ""
