"""Labelled examples for a classifier: sampled by density, or parsed from CSV."""

import csv
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bn_controller.common.files import read_text
from bn_controller.common.schema import InputError
from bn_controller.network import Bits

# A run's settings and its controller contain the examples, so that they need no other file.
MAX_CELLS = 450_000
_ROW_OVERHEAD = 10
_BIT_WORDS = {"false": "0", "true": "1", "no": "0", "yes": "1", "off": "0", "on": "1"}
_DECIMAL = re.compile(r"([01])([.,]0*)?(e[+-]?0+)?")  # as spreadsheets and numpy.savetxt write bits
# A comment, but not a spreadsheet's error value.
_COMMENT = re.compile(r"#(?!div/0|n/a|name\?|null!|num!|ref!|value!|spill!|#+$)")
_LABEL_NAMES = {"label", "class", "target"}
_LABEL_LIKE_NAME = re.compile(
    r"(y|out)([\W_].*)?|.*(label|class|target|output|outcome|answer|result|response|category).*"
)


class Examples(NamedTuple):
    states: Bits
    labels: Bits

    @classmethod
    def decode_rows(cls, rows: Sequence[str]) -> "Examples":
        """From `ExampleTable.rows`."""
        cells = np.frombuffer("".join(rows).encode(), np.uint8).reshape(len(rows), -1) & np.uint8(1)
        return cls(cells[:, :-2], cells[:, -1])

    def select_rows(self, rows: np.ndarray) -> "Examples":
        return Examples(self.states[rows], self.labels[rows])


class ExampleTable(NamedTuple):
    rows: tuple[str, ...]
    """Such as `0110,1`: a state, and then its label."""
    bit_names: list[str]
    """The header of each column of the state; empty without a header."""


def sample_examples(node_count: int, one_counts: np.ndarray, rng: np.random.Generator) -> Examples:
    """A random state for each of `one_counts`, labelled by its majority."""
    states = rng.permuted((np.arange(node_count) < one_counts[:, None]).astype(np.uint8), axis=1)
    return Examples(states, (2 * one_counts > node_count).astype(np.uint8))


def read_examples(path: str | Path) -> ExampleTable:
    return parse_examples(read_text(path, 16 * 2**20).split("\n"), path)


def parse_examples(lines: Sequence[str], source: object) -> ExampleTable:
    """Parse CSV with the bits in one column, or in one column each.

    The label is the last column, unless the header names another.
    """
    delimiter = max(";\t,", key=lambda character: sum(character in line for line in lines[:1000]))
    rows: list[str] = []
    header: list[str] = []
    may_be_title = False
    preamble: list[list[str]] = []  # numpy.savetxt writes its header as a comment
    for line_number, line in enumerate(lines, 1):
        try:
            cells = _split_cells(line, delimiter)
            if not cells or _COMMENT.match(cells[0]):
                if cells and not rows:
                    preamble.append(_split_cells(line.partition("#")[2], delimiter))
                continue
            if not rows and _is_header(cells):
                preamble.append(header := cells)
                may_be_title = len(cells) == 1 or delimiter not in line
                continue
            if not rows and may_be_title and delimiter in line and len(cells) != len(header):
                header = []
            if header and len(cells) != len(header):
                raise InputError(f"has {len(cells)} cells, and the header has {len(header)}")
            if not rows:
                *bit_columns, label_column = _assign_columns(header, preamble, len(cells))
                column_count = len(cells)
            elif len(cells) != column_count:
                raise InputError(f"has {len(cells)} cells, and earlier rows have {column_count}")
            rows.append(_format_row(cells, bit_columns, label_column))
            if (bit_count := len(rows[-1]) - 2) != len(rows[0]) - 2:
                raise InputError(f"has {bit_count} bits, and earlier rows have {len(rows[0]) - 2}")
            if len(rows) * (len(rows[0]) + _ROW_OVERHEAD) > MAX_CELLS:
                raise InputError(f"exceeds the limit of {len(rows) - 1:,} examples of this length")
        except (InputError, csv.Error) as error:
            raise InputError(f"{source}: line {line_number}: {error}") from None
    if not rows:
        raise InputError(
            f"{source}: has no examples; write rows such as 0,1,1,0,1 with the label last"
        )
    return ExampleTable(tuple(rows), [header[column] for column in bit_columns if header])


def _split_cells(line: str, delimiter: str) -> list[str]:
    if delimiter in line:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    else:
        cells = line.split()
    while cells and not cells[-1].strip():
        cells.pop()
    return [_normalise_cell(cell.strip().lower()) for cell in cells]


def _normalise_cell(cell: str) -> str:
    decimal = _DECIMAL.fullmatch(cell)
    return decimal[1] if decimal else _BIT_WORDS.get(cell, cell)


def _is_header(cells: list[str]) -> bool:
    """A single word among bits is not a header: it may be a typo in the first example."""
    word_count = sum(any(map(str.isalpha, cell)) for cell in cells)
    return 2 * word_count > sum(map(bool, cells)) or not _LABEL_NAMES.isdisjoint(cells)


def _assign_columns(header: list[str], preamble: list[list[str]], column_count: int) -> list[int]:
    """The indices of the state's columns, followed by that of the label."""
    has_row_numbers = header and not header[0] and all(header[1:])  # as pandas and R write
    columns = list(range(1 if has_row_numbers else 0, column_count))
    label_columns = [column for column, name in enumerate(header) if name in _LABEL_NAMES]
    if len(label_columns) > 1:
        raise InputError("two headers name a label; rename the one that is a bit")
    for names in () if label_columns else preamble:
        if len(names) == column_count and (name := _find_other_label(names)):
            raise InputError(
                f"ambiguous label: the column '{name:.40}' or the last one, '{names[-1]:.40}'; "
                "name the label's column `label` in a header that is not a comment"
            )
    return sorted(columns, key=label_columns.__contains__)


def _find_other_label(names: list[str]) -> str | None:
    """A column name that is more plausibly the label than the last one is."""
    pairs = [pair for pair in itertools.pairwise(names) if _is_series(*pair)]
    series_names = set(itertools.chain(*pairs))
    other_names = [name for name in names[:-1] if name and name not in series_names]
    if names[-1] not in series_names:
        if _LABEL_LIKE_NAME.fullmatch(names[-1]):
            return None
        other_names = list(filter(_LABEL_LIKE_NAME.fullmatch, other_names))
    return next(iter(other_names), None)


def _is_series(name: str, next_name: str) -> bool:
    """Whether the names differ only by a number or a consecutive letter: x1, x2 or in_a, in_b."""
    stem, next_stem = (re.sub(r"\d+", "0", text) for text in (name, next_name))
    return bool(name) and next_stem in (stem, stem[:-1] + chr(ord(stem[-1]) + 1))


def _format_row(cells: list[str], bit_columns: list[int], label_column: int) -> str:
    for column in *bit_columns, label_column:
        if not cells[column] or cells[column].strip("01"):
            raise InputError(f"column {column + 1}: expected 0 or 1, not '{cells[column]:.40}'")
    if not bit_columns or len(cells[label_column]) != 1:
        raise InputError("expected the bits of a state, and then a label of 0 or 1")
    return f"{''.join(cells[column] for column in bit_columns)},{cells[label_column]}"
