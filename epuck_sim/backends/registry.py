"""Selection of a simulator backend by name."""

import importlib
import os
import sys
from pathlib import Path

from bn_controller.common.schema import InputError, format_unknown_name
from epuck_sim.backends.kinematic import KinematicSimulator
from epuck_sim.backends.simulator import Simulator

BACKENDS = "kinematic", "pybullet"


def validate_backend(backend: str) -> None:
    """Raise `InputError` if `backend` is unknown or its library cannot be imported."""
    if backend not in BACKENDS:
        raise InputError(format_unknown_name("backend", backend, list(BACKENDS)))
    if backend == "pybullet" and not sys.modules.get("pybullet"):
        _import_pybullet()


def create_simulator(backend: str, tick: float, window: bool = False) -> Simulator:
    """Create a simulator. Only the PyBullet backend supports `window`."""
    validate_backend(backend)
    if backend == "kinematic":
        return KinematicSimulator(tick)
    from epuck_sim.backends.bullet import BulletSimulator

    return BulletSimulator(tick, window)


def _import_pybullet() -> None:
    """Import PyBullet, and discard the banner that its C code writes to stderr."""
    with os.fdopen(os.dup(2), "w") as stderr, Path(os.devnull).open("w") as sink:
        try:
            os.dup2(sink.fileno(), 2)
            importlib.import_module("pybullet")
        except ImportError as error:
            cause = " ".join(str(error).split())
            raise InputError(
                f"cannot import PyBullet ({cause}); install it with `pip install pybullet`, which "
                "compiles it and needs a C++ compiler, or `conda install -c conda-forge pybullet`"
            ) from None
        finally:
            os.dup2(stderr.fileno(), 2)
