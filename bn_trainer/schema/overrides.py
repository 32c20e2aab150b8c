"""Settings with dotted keys, applied to an unparsed task."""

import copy
import re
from collections.abc import Iterable, Mapping
from typing import Any

from bn_controller.common.schema import InputError, require_type

_TERM_KEY = re.compile(r"objective\.(?!stop_at_goal)\w+")


def apply_settings(data: Any, settings: Mapping[str, Any], source: object) -> Any:
    """Return a copy of `data` with each dotted key set. The value None removes the key."""
    for key, value in settings.items():
        require_type("settings", key, str, "dotted keys of type str")
        path = key.split(".", 2 if key.startswith("variants.") else -1)  # whose keys have dots
        data = _replace_value(data, path, value, f"{source}: {key}")
        if value is None and _TERM_KEY.fullmatch(key):
            # Unlike a deletion, "off" also removes the term from the lists that name it.
            data = _replace_value(data, path, "off", f"{source}: {key}")
    return data


def find_prefix(key: str, prefixes: Iterable[str]) -> str:
    """The first of `prefixes` that is `key` or one of its parents, or ""."""
    return next((prefix for prefix in prefixes if f"{key}.".startswith(f"{prefix}.")), "")


def _replace_value(data: Any, path: list[str], value: Any, location: str) -> Any:
    """Copy `data` with `value` at `path`, so that YAML aliases of the original are unchanged."""
    if not path:
        return value
    data, (key, *rest) = copy.copy(data) if data is not None else {}, path
    if isinstance(data, dict):
        if value is None and not rest:
            if key not in data:
                raise InputError(f"{location}: there is no '{key}' to remove; omit this setting")
            del data[key]
        else:
            data[key] = _replace_value(data.get(key), rest, value, location)
    elif isinstance(data, list) and key.isdecimal() and int(key) < len(data):
        data[int(key)] = _replace_value(data[int(key)], rest, value, location)
    else:
        raise InputError(f"{location}: there is no '{key}' in {data!r:.60}")
    return data
