"""Nodes in subprocesses, and a probe node in this process that communicates with them."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile
from support import REPOSITORY_ROOT, wait_until

DEFAULT_TIMEOUT = 180  # seconds: long enough to compile on a loaded machine

_namespace_counter = itertools.count()


class Process:
    """A subprocess whose output is captured."""

    def __init__(self, command, **options):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.popen = subprocess.Popen(
            list(map(str, command)), stdout=self._log, stderr=subprocess.STDOUT, **options
        )

    @property
    def output(self):
        return Path(self._log.name).read_text()

    def stop_process(self, signal_number=signal.SIGINT):
        """Send a signal, and assert that the process exits cleanly."""
        self.popen.send_signal(signal_number)
        assert self.popen.wait(DEFAULT_TIMEOUT) == 0, self.output
        assert "Traceback" not in self.output, self.output

    def assert_refused(self, expected_message):
        assert self.popen.wait(DEFAULT_TIMEOUT) == 2, self.output
        assert expected_message in self.output and "Traceback" not in self.output, self.output

    def close(self):
        self.popen.kill()
        self.popen.wait()
        self._log.close()


class Graph:
    """A unique namespace with a probe node. Callbacks run only while it waits."""

    def __init__(self):
        self.namespace = f"/test_{os.getpid()}_{next(_namespace_counter)}"
        self._context = rclpy.Context()
        self._context.init(args=[])
        self.node = rclpy.create_node("probe", namespace=self.namespace, context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._processes = []

    def run_command(self, *command, **options):
        self._processes.append(Process(command, **options))
        return self._processes[-1]

    def start_node(self, executable, *remaps, env=None, **parameters):
        """Run one of scripts/ in the namespace, where it also gets a private `clock` topic."""
        arguments = ["--ros-args"]
        for remap in (*remaps, f"__ns:={self.namespace}", "/clock:=clock"):
            arguments += ["-r", remap]
        for name, value in parameters.items():
            arguments += ["-p", f"{name}:={json.dumps(value, default=str)}"]
        script = REPOSITORY_ROOT / "scripts" / executable
        return self.run_command(sys.executable, script, *arguments, env=os.environ | (env or {}))

    def record_messages(self, interface_type, topic, qos=None):
        """Return a list to which a topic's messages are appended."""
        messages = []
        self.node.create_subscription(
            interface_type, topic, messages.append, qos or QoSProfile(depth=1000)
        )
        return messages

    def wait_until(self, condition, timeout=DEFAULT_TIMEOUT):
        """Spin until `condition()` is true, and return its value."""
        return wait_until(
            condition,
            timeout,
            lambda: self._executor.spin_once(timeout_sec=0.02),
            lambda: "\n".join(["Process output:", *(p.output for p in self._processes)]),
        )

    def wait_for_messages(self, messages, count):
        """Wait for the next `count` messages of a list from `record_messages`, and return them."""
        start = len(messages)
        self.wait_until(lambda: len(messages) >= start + count)
        return messages[start:]

    def call_service(self, interface_type, service, **fields):
        client = self.node.create_client(interface_type, service)
        self.wait_until(client.service_is_ready)
        future = client.call_async(interface_type.Request(**fields))
        self.wait_until(future.done)
        self.node.destroy_client(client)
        return future.result()

    def close(self):
        for process in self._processes:
            # A killed node leaves its shared memory behind, so send SIGTERM first.
            process.popen.terminate()
        for process in self._processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.popen.wait(10)
            process.close()
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.shutdown()
