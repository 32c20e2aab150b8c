"""Support for the tests and benchmark of explain and export: readings, compiled C, mutations."""

import ctypes
import math
import subprocess
from pathlib import Path

import numpy as np

from bn_controller import Controller, Readings
from bn_controller.epuck import LED_COUNT
from bn_controller.network import Network, Rule
from bn_controller.sensors import ONBOARD_TYPES
from bn_trainer import generate_c_source
from bn_trainer.automata.alphabet import reorder_bits

STRICT_FLAGS = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"
CORTEX_M4_FLAGS = "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"
SENSE_OFFSETS = 8, 16


def sample_readings(controller, tick_count, rng):
    """Rows of 19 floats, held for random times. Many lie on a threshold, or one float from it."""
    blocks = []
    for sense, count, *_ in ONBOARD_TYPES:
        entries = [entry for entry in controller.coupling.inputs.values() if entry.sense == sense]
        thresholds = np.float32(
            [0, 1, *(t for e in entries for t in e.value_range if math.isfinite(t))]
        )
        boundary_values = np.concatenate(
            [thresholds, np.nextafter(thresholds, 0), np.nextafter(thresholds, 1)]
        )
        values = rng.uniform(0, 0.07 if sense == "proximity" else 1, (tick_count, count))
        values = np.where(
            rng.random(values.shape) < 0.2, rng.choice(boundary_values, values.shape), values
        )
        if sense == "proximity":
            values[rng.random(values.shape) < 0.5] = math.inf
        if sense == "light":
            values *= rng.choice([1, 1, 0.1, 0.005], (tick_count, 1))
        blocks.append(values)
    repeat_counts = rng.choice([1, 1, 1, 2, 12], tick_count)
    return np.repeat(np.hstack(blocks).astype(np.float32), repeat_counts, axis=0)[:tick_count]


def to_readings(rows):
    return [Readings(row[:8], row[8:16], row[16:]) for row in rows.tolist()]


def to_rows(commands):
    """Left, right and each LED, in the precision of C."""
    return np.float32([(command.left, command.right, *command.leds) for command in commands])


def run_controller(controller, rows):
    controller.reset()
    return to_rows(map(controller.step, to_readings(rows)))


def run_machines(explanation, rows):
    """The groups drive different actuators, so their commands add up."""
    original = explanation.original
    symbols = np.array([original.encode_readings(readings) for readings in to_readings(rows)])
    total = np.zeros((len(rows), 2 + LED_COUNT), np.float32)
    for behaviour in explanation.behaviours:
        names = list(original.coupling.inputs), list(behaviour.machine.coupling.inputs)
        total += to_rows(behaviour.machine.run_symbols(reorder_bits(symbols, *names).tolist()))
    return total


class CompiledC:
    def __init__(self, controller, directory):
        self.source, library = Path(directory, "controller.c"), Path(directory, "controller.so")
        self.source.write_text(generate_c_source(controller))
        command = "gcc", *STRICT_FLAGS, "-O2", "-shared", "-fPIC", self.source, "-o", library
        subprocess.run(command, check=True)
        self.library, self.node_count = ctypes.CDLL(str(library)), len(controller.network)

    def run_readings(self, rows):
        state = ctypes.create_string_buffer(b"\xff" * self.node_count)
        wheels, leds = (ctypes.c_float * 2)(), ctypes.c_ubyte()
        self.library.bn_reset(state)
        commands = []
        for row in rows:
            senses = (values.ctypes for values in np.split(row, SENSE_OFFSETS))
            self.library.bn_step(state, *senses, wheels, ctypes.byref(leds))
            commands.append((*wheels, *(leds.value >> led & 1 for led in range(LED_COUNT))))
        return np.float32(commands)

    def measure_cortex_m4_size(self):
        """Code and data, linked with no library at all."""
        image = self.source.with_suffix(".elf")
        flags = "-Os", "-ffreestanding", "-nostdlib", "-e", "bn_step"
        command = (
            "arm-none-eabi-gcc",
            *STRICT_FLAGS,
            *CORTEX_M4_FLAGS,
            *flags,
            self.source,
            "-o",
            image,
        )
        subprocess.run(command, check=True)
        return int(subprocess.check_output(["arm-none-eabi-size", image]).split()[-3])


def replace_rules(controller, rules):
    network = Network(controller.network.rules | rules)
    return Controller(network, controller.coupling, controller.tick, controller.origin)


def flip_table_entry(controller, name, row):
    """With one entry of one table changed."""
    inputs, table = controller.network.rules[name]
    changed = table[:row] + "10"[int(table[row])] + table[row + 1 :]
    return replace_rules(controller, {name: Rule(inputs, changed)})
