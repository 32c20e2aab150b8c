"""Loading a controller or a policy object, from the forms that the public functions accept."""

import os
from pathlib import Path

from bn_controller import Controller, InputError
from bn_trainer.core.objective_function import load_object
from bn_trainer.core.policy import Policy, ResolvedPolicy, resolve_policy

type PolicySource = Policy | type[Policy] | str | Path
"""An object, a class, `FILE.py:NAME` of either, or a controller's path or shipped name."""


def get_object_name(source: str | os.PathLike[str]) -> str | None:
    """Return NAME of `FILE.py:NAME`, or None for a source of any other form."""
    file_name, _, name = os.fspath(source).rpartition(":")
    return name if file_name.endswith(".py") else None


def load_policy(source: PolicySource, name: str = "controller") -> ResolvedPolicy:
    """`FILE.py:NAME` executes FILE, so `source` must never come from a task or study file."""
    if not isinstance(source, str | os.PathLike):
        return resolve_policy(source, name)
    reference = os.fspath(source)
    if reference.endswith(".py"):
        raise InputError(f"{reference}: write {reference}:NAME, with a policy's variable or class")
    if get_object_name(reference) is None:
        return Controller.load(reference)
    return resolve_policy(load_object(reference, "policy"), reference)
