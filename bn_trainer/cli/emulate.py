"""`bn-epuck emulate`."""

import contextlib
import queue
import signal
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bn_trainer.cli.output import stdout, write_output_file
from bn_trainer.cli.parameters import Backend, Force, Settings, TaskName

if TYPE_CHECKING:
    from bn_trainer.episodes.emulation import EmulationRunner
    from epuck_sim.emulator.server import Server

DEFAULT_FAULT_RATE = 0.02
SUBSTEPS = 5  # physics steps per tick: a real robot is not synchronised with its controller
_UNUSED_KEYS = {
    **dict.fromkeys(
        ("search", "auto", "training", "check", "proof", "network"),
        "emulate does not train or check a run",
    ),
    "errors.delay": "an emulated robot has the delay of its link",
}


def emulate(
    task: TaskName,
    firmware: Annotated[
        str,
        typer.Option(
            help="epuck1, epuck1-btcom, epuck2, epuck2-2018, epuck2-wifi or epuck2-wifi-polled."
        ),
    ] = "epuck2",
    port: Annotated[
        str,
        typer.Option(
            help="The path to give the serial port, or for WiFi a TCP port's number.",
            show_default="./epuck-port, or any free number",
        ),
    ] = "",
    ground: Annotated[bool, typer.Option(help="Whether it has the ground sensor module.")] = True,
    fault: Annotated[
        list[str] | None, typer.Option(help="lose, extra, delay or disconnect; may be repeated.")
    ] = None,
    fault_rate: Annotated[
        float | None,
        typer.Option(
            help="The fraction of replies with a fault.", show_default=str(DEFAULT_FAULT_RATE)
        ),
    ] = None,
    calibration: Annotated[
        Path | None,
        typer.Option(help="Write its calibration here, so that it need not be measured."),
    ] = None,
    backend: Backend = "kinematic",
    seed: Annotated[int, typer.Option(min=0, help="Chooses the robot, trials and faults.")] = 0,
    settings: Settings = None,
    force: Force = False,
) -> None:
    """Serve a simulated robot over the real wire protocols, until Ctrl-C."""
    from bn_controller.common.schema import InputError, format_unknown_name
    from bn_trainer.episodes.emulation import EmulationRunner
    from bn_trainer.schema.loader import load_task, parse_settings, refuse_unused_settings
    from bn_trainer.schema.robot import require_robot_task
    from epuck_sim.emulator.firmware import VARIANTS, Board
    from epuck_sim.emulator.server import FAULTS, create_server

    if firmware not in VARIANTS:
        raise InputError(f"--firmware: {format_unknown_name('firmware', firmware, list(VARIANTS))}")
    for name in fault or ():
        if name not in FAULTS:
            raise InputError(f"--fault: {format_unknown_name('fault', name, list(FAULTS))}")
    if fault_rate is not None and not fault:
        raise InputError("--fault-rate: has no effect without --fault; add one, or remove it")
    fault_rate = DEFAULT_FAULT_RATE if fault_rate is None else fault_rate
    if not 0 <= fault_rate <= 1:
        raise InputError(f"--fault-rate: expected a fraction from 0 to 1, not {fault_rate}")
    board = Board(VARIANTS[firmware], ground_module=ground)
    overrides = parse_settings(settings or ())
    robot_task = require_robot_task(load_task(task, overrides))
    refuse_unused_settings(overrides, _UNUSED_KEYS)
    runner = EmulationRunner(robot_task, board, backend, seed, SUBSTEPS)
    server = create_server(board, port, seed)  # first, so that an invalid port changes no file
    if calibration:
        write_output_file(calibration, runner.measure_calibration().to_yaml().encode(), force)
    server.faults, server.fault_rate = fault or (), fault_rate
    for signal_number in signal.SIGTERM, signal.SIGHUP:  # so that the port is removed
        signal.signal(signal_number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), runner.robot.simulator, server:
        _run_emulation(runner, server)


def _run_emulation(runner: "EmulationRunner", server: "Server") -> None:
    from epuck_sim.emulator.sensors import SCENES
    from epuck_sim.emulator.server import FAULTS

    commands: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_read_commands, args=(commands,), daemon=True).start()
    usage = (
        f"Type a scene to calibrate in ({', '.join(SCENES)}), a fault ({', '.join(FAULTS)}), "
        "arena for a new trial, or where."
    )
    runner.step()  # compiles, which must not happen while a bridge waits
    stdout.print(f"Serving on {server.address}\n{usage}", soft_wrap=True)
    next_step_time = time.monotonic()
    while True:
        if outcome := runner.step():
            seconds = outcome.ticks * runner.task.tick
            stdout.print(f"trial {runner.trial_number} {outcome.caption} after {seconds:.1f} s")
        while not commands.empty():
            if (command := commands.get()) in SCENES:
                runner.robot.set_scene(command)
            elif command in FAULTS:
                server.pending_faults.append(command)
            elif command == "arena":
                runner.start_next_trial()
            elif command != "where":
                stdout.print(usage)
                continue
            stdout.print(f"{command}: {runner.robot}", soft_wrap=True)
        # After a stall, catch up by at most one tick, since the controller stalled too.
        next_step_time = max(next_step_time + runner.period, time.monotonic() - runner.task.tick)
        time.sleep(max(0, next_step_time - time.monotonic()))


def _read_commands(commands: "queue.SimpleQueue[str]") -> None:
    # In the background of a shell, a read would suspend the process; this way it only fails.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTIN])
    # Unbuffered, because Python cannot exit while a thread holds a buffered stream's lock.
    with contextlib.suppress(OSError), open(sys.stdin.fileno(), "rb", 0, closefd=False) as lines:
        for line in lines:
            commands.put(line.decode(errors="replace").strip().lower())
