"""Tolerating an MPLBACKEND inherited from another environment, such as a notebook's."""

import contextlib
import os
import sys


def discard_invalid_backend() -> None:
    """Unset MPLBACKEND if it would make `import matplotlib` fail. Our figures use no backend."""
    if "matplotlib" not in sys.modules and (backend := os.environ.pop("MPLBACKEND", None)):
        with contextlib.suppress(ImportError, ValueError):
            import matplotlib

            matplotlib.rcParams["backend"] = backend
            os.environ["MPLBACKEND"] = backend
