"""`bn-epuck calibrate`."""

import queue
import shutil
from typing import TYPE_CHECKING, Annotated

import typer

from bn_trainer.cli.output import stdout
from bn_trainer.cli.parameters import CalibrationPath

if TYPE_CHECKING:
    from bn_controller.hardware.link import Sample

SAMPLE_COUNT = 30


class _SenseSkippedError(Exception):
    pass


def calibrate(
    robot: Annotated[str, typer.Option(help="A serial port, or tcp://HOST:PORT.")],
    only: Annotated[
        list[str] | None,
        typer.Option(help="Measure just proximity, light or ground, and keep the rest."),
    ] = None,
    calibration: CalibrationPath = None,
) -> None:
    """Measure a robot's sensors, guided step by step. The robot does not move."""
    from bn_controller.common.files import expand_user_path
    from bn_controller.common.schema import InputError, format_unknown_name
    from bn_controller.hardware.bridge import Bridge, create_link
    from bn_controller.hardware.calibration import (
        NO_GROUND_MODULE,
        SCENES,
        Calibration,
        get_default_path,
    )

    for sense in only or ():
        if sense not in SCENES:
            raise InputError(f"--only: {format_unknown_name('sense', sense, SCENES)}")
    link = create_link(robot)
    path = expand_user_path(calibration) if calibration else get_default_path(link.address)
    original = result = Calibration.load(path) if path.exists() else Calibration()
    samples: queue.SimpleQueue[Sample] = queue.SimpleQueue()

    def read_samples(count: int) -> "list[Sample]":
        while not samples.empty():
            samples.get()
        while samples.qsize() <= count:
            bridge.wait_for_failure(0.02)
        return [samples.get() for _ in range(count + 1)][1:]  # the first may predate the call

    def collect_scene_samples(scene: str) -> "list[Sample]":
        prompt = f"{SCENES[sense][scene]}\nPress Enter, or type s to skip {sense}"
        if typer.prompt(prompt, default="", show_default=False).strip().lower() in ("s", "skip"):
            raise _SenseSkippedError
        return read_samples(SAMPLE_COUNT)

    def print_link_status(problem: str) -> None:
        stdout.print(f"Trying again: {problem}" if problem else "Connected.", soft_wrap=True)

    retry_options = []
    stdout.print(f"Connecting to {link.address}", soft_wrap=True)
    with Bridge(link, samples.put, print_link_status, period=0.04) as bridge:
        has_ground = read_samples(1)[0].has_ground
        stdout.print(f"Found {link.firmware}.")
        for sense in only or SCENES:
            if sense == "ground" and not has_ground:
                if only:
                    raise InputError(NO_GROUND_MODULE)
                stdout.print("It has no ground sensors, so they are skipped.")
                continue
            try:
                measured = result.measure_sense(sense, collect_scene_samples)
            except _SenseSkippedError:
                continue
            except InputError as error:
                stdout.print(f"Rejected: {error}.", style="red", soft_wrap=True)
                retry_options.append(f"--only {sense}")
                continue
            if result is original and path.exists():
                backup_path = shutil.copy(path, f"{path}.bak")
                stdout.print(f"Kept the last calibration as {backup_path}", soft_wrap=True)
            (result := measured).save(path)
            stdout.print(f"Saved {sense} in {path}", style="green", soft_wrap=True)
    if retry_options:
        options = " ".join(retry_options)
        raise InputError(f"some senses were not calibrated; run this again with {options}")
