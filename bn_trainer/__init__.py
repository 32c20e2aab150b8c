"""Tasks, search and analysis. Names load on first use, which keeps `bn-epuck --help` quick."""

import importlib
from typing import Any

from bn_trainer.core.plot_backend import discard_invalid_backend

discard_invalid_backend()

_MODULES = {
    "adapt": "api.adaptation",
    "evaluate": "api.evaluation",
    "explain": "api.explanation",
    "find_attractors": "analysis.dynamics",
    "generate_c_source": "export.c_source",
    "inspect": "api.inspection",
    "landscape": "api.landscape",
    "load_task": "schema.loader",
    "make_env": "api.environment",
    "make_problem": "api.problem",
    "minimise": "api.minimisation",
    "render_replay": "api.replay",
    "run_study": "study.runner",
    "state_usage": "api.state_usage",
    "train": "api.training",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
