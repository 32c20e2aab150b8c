"""The disk cache of compiled kernels: keyed on callees too, bounded, and never a cause of failure.

numba's own cache checks only a function's file, so it would keep stale copies of its callees.
"""

import ast
import contextlib
import functools
import hashlib
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import caching
from numba.core.runtime import rtsys

MAX_CACHE_BYTES = 128 * 2**20

_PACKAGES = "bn_controller", "epuck_sim", "bn_trainer"
_DEFINITION_PATTERN = re.compile(rb"\n\n\n(?:def |class |@)")


class _Locator:
    """Gives numba one directory for each version of a module and all that it imports."""

    def __init__(self, function: Callable[..., Any], source_path: str) -> None:
        self._py_file = source_path
        self._line_number = function.__code__.co_firstlineno
        self._directory = _get_module_directory(Path(source_path))

    @classmethod
    def from_function(cls, function: Callable[..., Any], source_path: str) -> "_Locator":
        return cls(function, source_path)

    def ensure_cache_path(self) -> None:
        self._directory.mkdir(parents=True, exist_ok=True)

    def get_cache_path(self) -> str:
        return str(self._directory)

    def get_source_stamp(self) -> str:
        return self._directory.name

    def get_disambiguator(self) -> str:
        return str(self._line_number)


class KernelCache(caching.FunctionCache):
    class _impl_class(caching.CompileResultCacheImpl):
        _locator_classes = [_Locator]

    def has_entries(self) -> bool:
        return os.path.exists(self._cache_file._index_path)  # noqa: PTH110 - it raises no error

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Return None for a missing or damaged entry, so that numba compiles it again."""
        if not (result := self._read_entry(signature, target_context)):
            logging.getLogger(__name__).info("compiling %s", self._py_func.__name__)
        return result

    def _read_entry(self, signature: Any, target_context: Any) -> Any:
        # The base class would first import every implementation that a compilation can need.
        rtsys.initialize(target_context)
        try:
            result = self._load_overload(signature, target_context)
        except Exception:  # unpickling damaged bytes raises errors of many types
            with contextlib.suppress(OSError):
                self.flush()
            return None
        with contextlib.suppress(OSError):
            os.utime(self.cache_path)  # marks the directory as recently used
        # Two processes that save different signatures at once can select the same file name.
        return result if result and result.signature.args == tuple(signature) else None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(Exception):  # a full or read-only disk, or a damaged index
            _evict_directories(Path(self.cache_path).parent)
        with contextlib.suppress(Exception):
            super().save_overload(signature, result)


@functools.cache
def _evict_directories(cache_root: Path) -> None:
    """Delete the least recently used directories beyond `MAX_CACHE_BYTES`, once per process."""
    total_bytes = 0
    for directory in sorted(cache_root.iterdir(), key=os.path.getmtime, reverse=True):
        total_bytes += sum(path.stat().st_size for path in directory.rglob("*.nb[ci]"))
        if total_bytes > MAX_CACHE_BYTES:
            shutil.rmtree(directory, ignore_errors=True)


@functools.cache
def _get_module_directory(source_path: Path) -> Path:
    dependencies, pending = set(), {source_path}
    while pending:
        dependencies |= pending
        pending = {path for module in pending for path in _find_imports(module)} - dependencies
    digest = hashlib.sha256(f"{numba.__version__} {np.__version__}".encode())
    for path in sorted(dependencies):
        digest.update(_read_source(path))
    root = platformdirs.user_cache_path("bn_epuck")
    if override := os.environ.get("NUMBA_CACHE_DIR"):
        root = Path(override, "bn_epuck_kernels")
    return root / f"{source_path.stem}-{digest.hexdigest()[:16]}"


@functools.cache
def _find_imports(source_path: Path) -> list[Path]:
    """Return the project's files from which a module can get globals."""
    root = next(path for path in source_path.parents if not (path / "__init__.py").exists())
    package = source_path.parent.relative_to(root).parts
    return [
        path
        for parts in _list_imported_modules(_parse_header(_read_source(source_path)), package)
        if parts[0] in (*_PACKAGES, *package[:1])
        for path in (root.joinpath(*parts).with_suffix(".py"), root.joinpath(*parts, "__init__.py"))
        if path.is_file()
    ]


@functools.cache
def _read_source(source_path: Path) -> bytes:
    return source_path.read_bytes()


def _parse_header(source: bytes) -> ast.Module:
    """Parse up to the first definition after the last import, which is much the faster."""
    last_import = max(0, source.rfind(b"\nimport "), source.rfind(b"\nfrom "))
    definition = _DEFINITION_PATTERN.search(source, last_import)
    return ast.parse(source[: definition.start()] if definition else source)


def _list_imported_modules(node: ast.AST, package: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Yield the dotted name, in parts, of all that may be a module among the global imports."""
    match node:
        case ast.Import():
            for alias in node.names:
                parts = tuple(alias.name.split("."))
                yield from (parts[: length + 1] for length in range(len(parts)))
        case ast.ImportFrom():
            base = package[: len(package) + 1 - node.level] if node.level else ()
            base += tuple(node.module.split(".")) if node.module else ()
            yield from (base, *((*base, alias.name) for alias in node.names))
        case ast.Module() | ast.If() | ast.Try() | ast.ExceptHandler() | ast.With():
            for child in ast.iter_child_nodes(node):
                yield from _list_imported_modules(child, package)
