"""Short Boolean expressions in task file syntax, for rules and for transitions."""

import functools
import operator
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.arrays import pack_integer
from bn_controller.coupling import Input
from bn_controller.network import Rule, parse_table
from bn_trainer.automata.alphabet import Integers

MAX_IN_DEGREE = 8  # a wider rule's expression is too long to read

type Product = list[tuple[int, int]]
"""A conjunction, as pairs of a bit and its value."""


class Conditions:
    """Over the `words` that can occur, whose bit i is `names[i]`. Other words are don't-cares.

    The sums of products are irredundant. `expressions.expression` finds exact minima, but has
    no don't-cares and is too slow for a whole machine.
    """

    def __init__(self, names: Sequence[str], words: Integers) -> None:
        self.names, self.words, self._all_words = names, words.tolist(), 2 ** len(words) - 1
        ones = (pack_integer(words >> bit & 1 == 1) for bit in range(len(names)))
        # For each name, the set of words in which it is 0, and that in which it is 1.
        self._matches = [(self._all_words ^ one, one) for one in ones]

    def format_condition(self, selected: NDArray[np.bool_], preferred_value: int = 1) -> str:
        texts = [
            " & ".join("!" * (not value) + self.names[bit] for bit, value in product) or "1"
            for product in self.list_products(selected, preferred_value)
        ]
        texts.sort(key=lambda text: (text.count("&"), text))
        return " | ".join(f"({t})" if "&" in t and len(texts) > 1 else t for t in texts) or "0"

    def list_products(self, selected: NDArray[np.bool_], preferred_value: int = 1) -> list[Product]:
        """Literals with `preferred_value` are dropped last. Negations are the least readable."""
        on_set = uncovered = pack_integer(selected)
        products = []
        while uncovered:
            word = self.words[uncovered.bit_length() - 1]
            product = [(bit, word >> bit & 1) for bit in range(len(self.names))]
            for literal in sorted(product, key=lambda literal: literal[1] == preferred_value):
                shorter = [other for other in product if other is not literal]
                if not self._match_words(shorter) & ~on_set:
                    product = shorter
            products.append((product, self._match_words(product)))
            uncovered &= ~products[-1][1]
        for entry in sorted(products, key=lambda entry: -len(entry[0])):
            others = [other for other in products if other is not entry]
            if functools.reduce(operator.or_, (matched for _, matched in others), 0) == on_set:
                products = others
        return [product for product, _ in products]

    def _match_words(self, product: Product) -> int:
        matches = (self._matches[bit][value] for bit, value in product)
        return functools.reduce(operator.and_, matches, self._all_words)


def format_rule(rule: Rule) -> str:
    if len(rule.inputs) > MAX_IN_DEGREE:
        return f"a table over {', '.join(rule.inputs)}"
    return _build_template(rule.table).format(*rule.inputs)


def list_products(table: str) -> list[Product]:
    """A truth table's products, over the positions of its inputs."""
    return _build_table_conditions(len(table)).list_products(parse_table(table) == 1)


@functools.lru_cache(maxsize=4096)
def _build_template(table: str) -> str:
    return _build_table_conditions(len(table)).format_condition(parse_table(table) == 1)


@functools.cache
def _build_table_conditions(row_count: int) -> Conditions:
    degree = row_count.bit_length() - 1
    # A row's high bit is its first input, so the bits of each row are reversed.
    words = np.array([int(f"{row:0{degree}b}"[::-1], 2) for row in range(row_count)])
    return Conditions([f"{{{i}}}" for i in range(degree)], words)


def format_input(entry: Input) -> str:
    unit = " m" if entry.sense == "proximity" else " of the brightest" * entry.relative
    limits = [
        f"{comparison} {value:g}"
        for comparison, value in (("over", entry.above), ("at most", entry.below))
        if value is not None
    ]
    sensors = " or ".join(map(str, entry.sensors))
    return f"{entry.sense} sensor {sensors} reads {' and '.join(limits)}{unit}"
