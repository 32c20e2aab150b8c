"""Episodes through controller node, DDS, bridge node, link and emulator, on a simulated clock.

The world advances only when a tick's command has reached the firmware and its readings are back,
so a loaded machine changes nothing. The controller acts on readings one tick old, as it does
on a serial link in real time.
"""

import contextlib
import itertools
import math
import os
import tempfile
from pathlib import Path

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from support import wait_until
from support.hardware_rig import serve_board

from bn_controller.ros.bridge_node import BridgeNode
from bn_controller.ros.controller_node import DRIVING, ControllerNode
from bn_trainer.api.evaluation import load_controller_and_task
from bn_trainer.episodes.emulation import EmulationRunner
from epuck_sim.emulator.firmware import VARIANTS, Board

_namespace_ids = itertools.count()


@contextlib.contextmanager
def start_bridge_node(board, calibration):
    """A connected bridge node in this process, and its server. It exchanges only on a command."""
    namespace = f"/trial_{os.getpid()}_{next(_namespace_ids)}"
    with contextlib.ExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "robot.yaml")
        calibration.save(path)
        server = stack.enter_context(serve_board(board))
        rclpy.init(
            args=["--ros-args", "-r", f"/clock:={namespace}/clock", "--log-level", "error"],
            signal_handler_options=SignalHandlerOptions.NO,
        )
        stack.callback(rclpy.try_shutdown)
        node = BridgeNode(namespace, robot=server.address, calibration=str(path), period=10.0)
        stack.callback(node.destroy_node)
        stack.callback(node.close)
        # The bridge's timeouts are in real time, which is unrelated to the simulated clock.
        bridge = node.bridge
        bridge.period, bridge.command_timeout, bridge.link.reply_timeout = 3600, math.inf, 60
        wait_until(lambda: bridge.sample_count)
        yield node, server


def run_hardware_episode(controller, variant, seed=0, settings=None):
    """The outcome of one episode, on a robot that is calibrated from its own raw counts."""
    _, task = load_controller_and_task(controller, settings=settings)
    runner = EmulationRunner(task, board := Board(VARIANTS[variant]), seed=seed)
    with contextlib.ExitStack() as stack:
        node, server = stack.enter_context(start_bridge_node(board, runner.measure_calibration()))
        server.cycle_period, bridge = 0.001, node.bridge
        controller_node = ControllerNode(
            node.get_namespace(), controller=controller, use_sim_time=True
        )
        stack.callback(controller_node.destroy_node)
        executor = SingleThreadedExecutor()
        stack.callback(executor.shutdown)
        executor.add_node(node)
        executor.add_node(controller_node)
        clock = node.create_publisher(Clock, "clock", 1)

        def spin_until(condition):
            wait_until(
                condition,
                120,
                lambda: executor.spin_once(timeout_sec=0.001),
                lambda: f"Timed out: {bridge.problem}; {controller_node._status}",
            )

        spin_until(clock.get_subscription_count)
        now_ns, outcome = 0, None
        while not outcome:
            now_ns += round(task.tick * 1e9)
            order, commands, samples = (
                bridge._pending_command,
                board.command_count,
                bridge.sample_count,
            )
            clock.publish(Clock(clock=Time(nanoseconds=now_ns).to_msg()))
            spin_until(lambda order=order: bridge._pending_command is not order)
            wait_until(
                lambda c=commands, s=samples: board.command_count > c and bridge.sample_count > s
            )
            if controller_node._status == DRIVING:
                outcome = runner.step()
            else:
                assert now_ns < 1e12, controller_node._status
            if board.variant.wifi:
                wait_until(lambda: server._parser.sampled_sensors == board.encode_sensors())
        return outcome
