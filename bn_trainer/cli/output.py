"""Console and file output that the commands share."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from bn_trainer.core.results import EvaluationResult, format_table

# No markup, so that names from users' files print verbatim.
stdout = Console(markup=False, highlight=False, emoji=False)
stderr = Console(markup=False, highlight=False, emoji=False, stderr=True)


class _CompilationNotice(logging.Handler):
    has_printed = False

    def emit(self, record: logging.LogRecord) -> None:
        if not self.has_printed:
            self.has_printed = True
            stderr.print("Compiling, which happens once and can take a minute.", style="dim")


def announce_compilation() -> None:
    """On a terminal, say so when the first kernel is missing from the cache."""
    if stderr.is_interactive:
        logger = logging.getLogger("bn_controller.common.kernel_cache")
        logger.setLevel(logging.INFO)
        logger.handlers = [_CompilationNotice()]


def print_json(data: dict[str, Any]) -> None:
    print(json.dumps(data, allow_nan=False))


def print_results(results: Mapping[str, EvaluationResult]) -> None:
    header, *rows = format_table(results)
    table = Table(*header, box=None)
    for row in rows:
        table.add_row(*row)
    stdout.print(table)
    result, *other_results = results.values()
    if not (other_results or result.scores):
        for name, value in result.measures.items():
            stdout.print(f"{name.replace('_', ' ')}: {value}", soft_wrap=True)


def write_output_file(path: Path, content: bytes, force: bool) -> None:
    """Write `content` to `path`. A file with different content is replaced only with `force`."""
    from bn_controller.common.files import expand_user_path, write_atomically
    from bn_controller.common.schema import InputError

    path = expand_user_path(path)
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: not a regular file; give the name of a file to write")
    if path.exists() and not force and path.read_bytes() != content:
        raise InputError(f"{path}: already exists; choose another name, or add --force")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
