"""Binary decision diagrams (BDDs) from biodivine_aeon, with deterministic limits on the work.

A library call cannot be interrupted, so each one is bounded before it starts.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from bn_controller.common.schema import InputError
from bn_controller.network import Diagram

try:
    from biodivine_aeon import Bdd, BddVariableSet
except ModuleNotFoundError:
    raise OSError(
        "this network needs the package biodivine-aeon, which has no build for Linux on ARM"
    ) from None

MAX_VARIABLES = 65_000  # the library's variable index has 16 bits
MAX_VERTICES = 2**20  # in one BDD
MAX_PAIRS = 2**24  # of vertices that one operation may visit
MAX_WORK = 2**28  # vertices read and written by all operations of one BddContext

_VERTEX = np.dtype([("variable", "<u2"), ("low", "<u4"), ("high", "<u4")])


class BddLimitError(InputError):
    def __init__(self) -> None:
        super().__init__("the binary decision diagram exceeds the size limit")


class BddContext:
    """An ordered set of variables, and the remaining work for operations over them."""

    def __init__(self, variable_count: int = MAX_VARIABLES, max_work: int = MAX_WORK) -> None:
        if variable_count > MAX_VARIABLES:
            raise BddLimitError
        self.variable_set, self.remaining_work = BddVariableSet(variable_count), max_work
        self.variables = self.variable_set.variable_ids()
        self.false = Function(self, self.variable_set.mk_false())
        self.true = Function(self, self.variable_set.mk_true())

    def create_literal(self, variable: int) -> "Function":
        return Function(self, self.variable_set.mk_literal(self.variables[variable], True))


class Function:
    """A Boolean function with the operators `&`, `|`, `^` and `~`. Its length is its BDD's."""

    def __init__(self, context: BddContext, bdd: Bdd) -> None:
        self.context, self.bdd = context, bdd
        context.remaining_work -= len(bdd) + 8  # 8 for the overhead of a call
        if context.remaining_work < 0:
            raise BddLimitError

    def __len__(self) -> int:
        return len(self.bdd)

    def __and__(self, other: "Function") -> "Function":
        return self._apply_operator(Bdd.l_and, other)

    def __or__(self, other: "Function") -> "Function":
        return self._apply_operator(Bdd.l_or, other)

    def __xor__(self, other: "Function") -> "Function":
        return self._apply_operator(Bdd.l_xor, other)

    def __invert__(self) -> "Function":
        return Function(self.context, self.bdd.l_not())

    def select(self, if_true: "Function", if_false: "Function") -> "Function":
        if (value := self.bdd.as_bool()) is not None or if_true is if_false:
            return if_true if value else if_false
        return self & if_true | ~self & if_false

    def get_cofactors(self, variable: int) -> tuple["Function", "Function"]:
        """The function with `variable` set to 0, and set to 1."""
        key = self.context.variables[variable]
        low, high = (self.bdd.r_restrict({key: value}) for value in (False, True))
        return Function(self.context, low), Function(self.context, high)

    def get_support(self) -> set[int]:
        return {int(variable) for variable in self.bdd.support_set()}

    def get_vertices(self) -> NDArray[np.void]:
        """The BDD's vertices, in the order of `Diagram.vertices`."""
        return np.frombuffer(self.bdd.data_bytes(), _VERTEX)

    def _apply_operator(self, operator: Callable[..., Bdd], other: "Function") -> "Function":
        if len(self) * len(other) > MAX_PAIRS and self._count_pairs(other) > MAX_PAIRS:
            raise BddLimitError
        self.context.remaining_work -= len(self) + len(other)
        try:
            return Function(self.context, operator(self.bdd, other.bdd, MAX_VERTICES))
        except InterruptedError:
            self.context.remaining_work -= MAX_VERTICES
            raise BddLimitError from None

    def _count_pairs(self, other: "Function") -> float:
        """An upper bound on the pairs of vertices that an operation with `other` visits."""
        levels = np.array(sorted(self.get_support() | other.get_support()))
        pair_counts = np.ones(len(levels))
        for vertices in self.get_vertices(), other.get_vertices():
            # A vertex can be visited from just below its highest parent down to its own level.
            last = np.searchsorted(levels, vertices["variable"])
            first = last.copy()
            for branch in "low", "high":
                np.minimum.at(first, vertices[branch][2:], last[2:] + 1)
            first[-1] = 0
            starts, ends = (np.bincount(i, minlength=len(levels) + 2) for i in (first, last + 1))
            pair_counts *= np.cumsum(starts - ends)[: len(levels)]
        return np.minimum(pair_counts, 2.0 ** np.arange(len(levels)).clip(max=62)).sum()


def iterate_cofactors(diagram: Diagram) -> Iterator[tuple[Function, Function]]:
    """For each input of `diagram`, its function with that input set to 0, and set to 1."""
    context = BddContext(len(diagram.inputs))
    data = np.array(list(diagram.vertices), _VERTEX).tobytes()
    function = Function(context, Bdd(context.variable_set, data))
    return map(function.get_cofactors, range(len(diagram.inputs)))
