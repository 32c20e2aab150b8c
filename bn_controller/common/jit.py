"""The project's numba decorators."""

from collections.abc import Callable, Hashable
from typing import Any, cast

import numba
import numpy as np
from numba.extending import register_jitable

from bn_controller.common.kernel_cache import KernelCache

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_ENTRY_POINTS: dict[Hashable, Any] = {}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that allocates nothing, so that its arrays need no reference counts."""
    return _compile_function(function, _nrt=False)


def inline[F: Callable[..., Any]](function: F) -> F:
    """Compile a kernel that is small or hot enough to be copied into its callers."""
    return _compile_function(function, _nrt=False, forceinline=True)


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that may allocate or return arrays."""
    return _compile_function(function, _nrt=True)


def make_jitable[F: Callable[..., Any]](function: F, name: str = "") -> F:
    """Inline `function` into kernels, and leave it uncompiled for callers in Python.

    It compiles faster than a kernel, and it may return array views. It may be a closure with a
    unique `name`: numba derives the symbol from that, and would link cached namesakes together.
    """
    function.__qualname__ = name or function.__qualname__
    return cast(F, register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function))


def specialise_kernel[F: Callable[..., Any]](function: F, *example_arguments: object) -> F:
    """Return a kernel's entry point for exactly these argument types, which it will not check.

    For loops in Python: dispatch on nested tuples takes longer than simulating one tick.
    """
    if numba.config.DISABLE_JIT:
        return function
    key = function, _compute_type_key(example_arguments)  # `numba.typeof` takes milliseconds
    if key not in _ENTRY_POINTS:
        _ENTRY_POINTS[key] = cast(Any, function).compile(
            tuple(map(numba.typeof, example_arguments))
        )
    return _ENTRY_POINTS[key]


def _compute_type_key(value: object) -> object:
    """A value that is equal only for values of one numba type."""
    if isinstance(value, tuple):
        return type(value), *map(_compute_type_key, value)
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.ndim, value.flags.num
    return type(value)


def is_cached(function: Callable[..., Any]) -> bool:
    """Whether a kernel can run without being compiled first."""
    dispatcher = cast(Any, function)
    return bool(
        numba.config.DISABLE_JIT or dispatcher.signatures or dispatcher._cache.has_entries()
    )


def _compile_function[F: Callable[..., Any]](function: F, **options: bool) -> F:
    if numba.config.DISABLE_JIT:
        # Hashes and bit masks rely on unsigned overflow, for which numpy's scalars warn.
        return cast(F, np.errstate(over="ignore")(function))
    dispatcher = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    dispatcher._cache = KernelCache(function)
    return cast(F, dispatcher)
