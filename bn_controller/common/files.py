"""Validation of user input, file parsing with located errors, and atomic file writes."""

import contextlib
import json
import os
import re
import uuid
from collections import Counter
from collections.abc import Iterator
from importlib import resources
from io import StringIO
from pathlib import Path
from typing import Any, BinaryIO

from ruamel.yaml import YAML, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError

from bn_controller.common.schema import InputError, require_type

MAX_BYTES = 64 * 2**20
MAX_YAML_BYTES = 2**20
MAX_YAML_VALUES = 200_000  # with aliases expanded

# Each format's description, and the start of its first line that is not a comment.
CONTROLLER_FORMAT, NETWORK_FORMAT, TASK_FORMAT = "a controller", "a .bnet network", "a task file"
XML_FORMAT = "an XML document"
_FORMAT_PATTERNS = {
    CONTROLLER_FORMAT: r"[{\[]",
    NETWORK_FORMAT: r"[\w.]+\s*,",
    TASK_FORMAT: r"---|%YAML|[\w\"']+\s*:(\s|$)",
    XML_FORMAT: r"<[?!\w]",
}


def detect_format(text: str) -> str | None:
    """The key of `_FORMAT_PATTERNS` that matches `text`, if any."""
    line = re.search(r"^[^\S\n]*([^#\s].*)", text, re.M)
    patterns = _FORMAT_PATTERNS.items()
    return next((name for name, start in patterns if line and re.match(start, line[1])), None)


def get_config_path(*parts: str) -> Path:
    """A path under the project's config/ directory, in any type of installation."""
    return Path(str(resources.files("bn_epuck_config")), *parts)


def expand_user_path(path: str | Path) -> Path:
    """`path` with ~ expanded. `Path.expanduser` would raise on a name such as ~draft.yaml."""
    require_type("path", path, str | os.PathLike, "a str or a Path")
    return Path(os.path.expanduser(path))  # noqa: PTH111


def read_text(path: str | Path, limit: int = MAX_BYTES) -> str:
    """A UTF-8 file's text, without its byte-order mark and with LF line endings."""
    resolved_path, text = expand_user_path(path), ""
    try:
        with resolved_path.open(encoding="utf-8-sig") as file:
            # `read(size)` allocates `size` bytes even at the end of the file.
            while len(text) <= limit and (chunk := file.read(max(2**16, len(text) // 4))):
                text += chunk
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except ValueError as error:
        raise InputError(f"{path!r}: {error}; check the path") from None
    if len(text) > limit:
        raise InputError(f"{path}: larger than the limit of {limit // 2**20} MB")
    return text


def parse_json(text: str, source: object) -> Any:
    def build_unique_mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
            raise ValueError(f"the key '{key}' is repeated")
        return mapping

    def reject_constant(constant: str) -> None:
        raise ValueError(f"{constant} is not a number")

    try:
        return json.loads(
            text, object_pairs_hook=build_unique_mapping, parse_constant=reject_constant
        )
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: damaged JSON ({error}); use an intact copy") from None


def read_yaml(path: str | Path) -> Any:
    return parse_yaml(read_text(path, MAX_YAML_BYTES), path)


class _Constructor(SafeConstructor):
    def construct_digits(self, node: Any) -> int | str:
        """Digits with leading zeros remain a string, since they may be a state of a network."""
        has_leading_zero = re.fullmatch(r"0\d+", node.value)
        return node.value if has_leading_zero else self.construct_yaml_int(node)

    def flatten_mapping(self, node: Any) -> None:
        """Merges would hide a repeated key, and can expand exponentially before the size check."""
        for key, _ in node.value:
            if key.tag == "tag:yaml.org,2002:merge":
                problem = "merges with << are not supported; write the keys out"
                raise MarkedYAMLError(problem=problem, problem_mark=key.start_mark)


_Constructor.add_constructor("tag:yaml.org,2002:int", _Constructor.construct_digits)


def parse_yaml(text: str, source: object) -> Any:
    """Parse YAML 1.2. Repeated keys, object tags and excessive alias expansion are refused."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        data = yaml.load(text)
    except Exception as error:  # invalid tags and escapes raise many exception types
        mark = getattr(error, "problem_mark", None)
        line = f" line {mark.line + 1}:" if mark else ""
        problem = getattr(error, "problem", error)
        if re.search(r"^[^#\n]*[:-]\xa0|^ *\xa0", text, re.M):
            problem = f"{problem}; replace the no-break spaces (U+00A0) with spaces"
        raise InputError(f"{source}:{line} not valid YAML: {problem!s:.200}") from None
    values = [data]
    for value in values:
        if isinstance(value, dict | list | tuple):
            values.extend(value.values() if isinstance(value, dict) else value)
        if len(values) > MAX_YAML_VALUES:
            raise InputError(f"{source}: expands past the limit of {MAX_YAML_VALUES:,} values")
    return data


def format_yaml(data: Any) -> str:
    yaml, text = YAML(typ="safe", pure=True), StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(data, text)
    return text.getvalue()


def write_yaml(path: str | Path, data: Any) -> None:
    write_atomically(path, format_yaml(data))


def write_atomically(path: str | Path, content: str | bytes) -> None:
    with open_atomic_writer(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextlib.contextmanager
def open_atomic_writer(path: str | Path) -> Iterator[BinaryIO]:
    """Replace `path` atomically: even after a crash, it has the old or the new contents."""
    path = Path(path)
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary_path.unlink(missing_ok=True)
