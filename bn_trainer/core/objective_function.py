"""A user's objective function or policy: its loader, and a fingerprint of its code and data."""

import contextlib
import dis
import hashlib
import importlib.util
import inspect
import json
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from bn_controller.common.files import expand_user_path
from bn_controller.common.schema import InputError
from bn_controller.controller import Controller

type ObjectiveFunction = Callable[[Any], float]
type Fingerprint = dict[str, str]

_OWN_PACKAGES = {"bn_controller", "bn_trainer", "epuck_sim"}
_INSTALL_DIRECTORIES = {"site-packages", "dist-packages"}
_CONTROLLER_ATTRIBUTES = {"network", "coupling", "coupling_arrays", "tick", "origin", "state"}
_BYTECODE_KEY = str(sys.implementation.cache_tag)  # such as cpython-314

sibling_modules: dict[str, ModuleType] = {}
"""The user's modules that the most recently loaded file imported."""


def load_function(reference: str) -> ObjectiveFunction:
    """Return the function at `FILE.py:NAME`. This executes FILE, so only the user may name it."""
    return load_object(reference, "objective", requires_function=True)


def load_object(reference: str, role: str, requires_function: bool = False) -> Any:
    """Execute FILE, and return the object at `FILE.py:NAME`. Errors name its `role`."""
    file_name, _, name = reference.rpartition(":")
    path = expand_user_path(file_name)
    if not path.is_file():
        raise InputError(f"{role} '{reference}': write FILE.py:NAME, with a file that exists")
    try:
        with _enable_sibling_imports(path.resolve().parent):
            value = runpy.run_path(str(path)).get(name)
            compute_fingerprint(value)  # imports the modules that it would import when called
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = "".join(f" line {frame.lineno}:" for frame in frames if frame.filename == str(path))
        raise InputError(f"{path}:{lines} {type(error).__name__}: {error}") from error
    if value is None or (requires_function and not callable(value)):
        raise InputError(f"{path}: defines no {'function' if requires_function else role} '{name}'")
    return value


@contextlib.contextmanager
def _enable_sibling_imports(directory: Path) -> Iterator[None]:
    """Put `directory` first in sys.path, as `python FILE` does, and refill `sibling_modules`."""
    sys.path[:] = [str(directory), *(entry for entry in sys.path if entry != str(directory))]
    while sibling_modules:  # they may have been edited, or belong to another directory
        sys.modules.pop(sibling_modules.popitem()[0], None)
    importlib.invalidate_caches()
    preloaded_names = set(sys.modules)
    # A .pyc file would hide an edit that keeps the size and the second of modification.
    previous_flag, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = previous_flag
        for name in filter(_is_user_module, sys.modules.keys() - preloaded_names):
            if Path(getattr(sys.modules[name], "__file__", None) or "").is_relative_to(directory):
                sibling_modules[name] = sys.modules[name]


def _is_user_module(name: str | None) -> bool:
    """False for the standard library, installed packages and bn_epuck."""
    package = (name or "").partition(".")[0]
    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):
        spec = None
    if spec is None or package == "__main__":
        return True
    locations = [spec.origin] if spec.origin else spec.submodule_search_locations or ()
    return package not in _OWN_PACKAGES and any(
        path.is_absolute()
        and not path.is_relative_to(Path(inspect.__file__).parent)
        and _INSTALL_DIRECTORIES.isdisjoint(path.parts)
        for path in map(Path, locations)
    )


def compute_fingerprint(value: object) -> Fingerprint | None:
    """Digests of a function or policy, and of the user's code and data that it references.

    The bytecode is what runs, but it varies with the Python version, unlike the source.
    """
    if value is None:
        return None
    encoders = {_BYTECODE_KEY: _encode_bytecode, "source": _encode_source}
    return {key: _Hasher(value, encode).hash_value(value) for key, encode in encoders.items()}


def matches_fingerprint(saved: Fingerprint | None, requested: Fingerprint | None) -> bool:
    """True also if `saved` is None: files of the first release have no fingerprint."""
    if saved is None or requested is None:
        return saved is None
    key = _BYTECODE_KEY if _BYTECODE_KEY in saved else "source"
    return saved.get(key) == requested[key]


def _encode_bytecode(code: CodeType) -> object:
    return code.co_code, code.co_exceptiontable, code.co_names, code.co_consts


def _encode_source(code: CodeType) -> object:
    try:
        return inspect.getsource(code)
    except (OSError, SyntaxError):
        return _encode_bytecode(code)


class _Hasher:
    """Hashes an object graph by value. Library functions and classes count by name only."""

    def __init__(self, root: object, encode_code: Callable[[CodeType], object]) -> None:
        self._root, self._encode_code = root, encode_code
        self._visited: dict[int, tuple[object, str]] = {}  # holds each object, so ids stay unique

    def hash_value(self, value: Any) -> str:
        if isinstance(value, int | float | complex | str | PurePath | None):
            return repr(value)
        if isinstance(value, bytes):
            return hashlib.sha256(value).hexdigest()
        if id(value) not in self._visited:
            self._visited[id(value)] = value, "cycle"
            digests = [self.hash_value(part) for part in self._list_parts(value)]
            ordered = sorted(digests) if isinstance(value, set | frozenset) else digests
            self._visited[id(value)] = value, self.hash_value(json.dumps(ordered).encode())
        return self._visited[id(value)][1]

    def _list_parts(self, value: Any) -> Any:
        match value:
            case list() | tuple() | set() | frozenset():
                return value
            case dict():
                return list(value.items())
            case np.ndarray() | np.generic() if not value.dtype.hasobject:
                return str(value.dtype), value.shape, value.tobytes()
            case Controller():  # its caches, `state` and the padding of its records vary
                names = sorted(vars(value).keys() - _CONTROLLER_ATTRIBUTES)
                return type(value), value.to_json(), [(n, vars(value)[n]) for n in names]
            case CodeType():
                return [self._encode_code(value)]
            case FunctionType() if value is self._root or _is_user_module(value.__module__):
                defaults = value.__defaults__, value.__kwdefaults__
                return value.__code__, defaults, *_list_references(value)
            case MethodType():
                return value.__func__, value.__self__
            case property():
                return [value.fget]
            case ModuleType() if _is_user_module(value.__name__):
                return _list_members(value)
            case type() if _is_user_module(value.__module__):
                return value.__bases__, *_list_members(value)
            case ModuleType() | type():
                return [value.__name__]
        if wrapped := getattr(value, "__wrapped__", None):  # functools.cache, numba.njit
            return [wrapped]
        if isinstance(value, FunctionType):
            return [value.__name__]
        try:
            state = value.__reduce_ex__(4)
        except Exception:  # a lock, an open file or another value that cannot be pickled
            return [type(value).__name__]
        return [list(part) if isinstance(part, Iterator) else part for part in state]


def _list_members(namespace: ModuleType | type) -> list[tuple[str, Any]]:
    """Omit Python's own attributes, such as `__file__`, but keep methods such as `__call__`."""
    return [
        (name, value)
        for name, value in sorted(vars(namespace).items())
        if not name.startswith("__") or (isinstance(value, FunctionType) and "annotate" not in name)
    ]


def _list_references(function: FunctionType) -> Iterator[Any]:
    """Yield the closure variables, the globals and the user's modules that `function` uses."""
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # an unassigned variable
            yield cell.cell_contents
    codes, global_names, module_names = [function.__code__], set(), set()
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        for instruction in dis.get_instructions(code):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                global_names.add(instruction.argval)
            elif instruction.opname == "IMPORT_NAME":
                module_names.add(instruction.argval)
    for name in sorted(global_names & function.__globals__.keys()):
        yield function.__globals__[name]
    for name in sorted(filter(_is_user_module, module_names)):
        with contextlib.suppress(ImportError, ValueError):
            yield importlib.import_module(name)
