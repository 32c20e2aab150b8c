"""Typed records: mutable state that kernels and Python both access by attribute.

    class Counter(Record):
        tick_count: int
        seed: np.uint64
        weights: Annotated[Floats, np.float64, 8]

    counter = Counter.allocate()
    counter.tick_count += 1

At run time an instance is a `np.record`, so a subclass declares fields only, and no methods.
"""

import inspect
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Protocol, Self, cast, get_args, get_origin, overload

import numpy as np


class RecordArray[R](Protocol):
    """A one-dimensional numpy array of records. A field's name selects its column."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[R]: ...
    @overload
    def __getitem__(self, index: int | np.integer, /) -> R: ...
    @overload
    def __getitem__(self, index: slice | list[int] | np.ndarray, /) -> Self: ...
    @overload
    def __getitem__(self, field: str, /) -> np.ndarray: ...
    def __setitem__(self, index: Any, value: Any, /) -> None: ...
    def __array__(self) -> np.ndarray: ...


class Record:
    """A field is `int`, `float`, `bool`, a numpy scalar type, another `Record`, or
    `Annotated[static_type, element_type]`, with a shape as a third argument for an array.

    A subclass extends its base's fields. `aligned=True` pads the fields as a C compiler would.
    """

    dtype: ClassVar[np.dtype]
    _fields: ClassVar[list[tuple[Any, ...]]] = []

    def __init_subclass__(cls, aligned: bool = False) -> None:
        annotations = inspect.get_annotations(cls)
        for name in annotations:
            if hasattr(np.record, name):
                raise TypeError(f"{cls.__name__}.{name}: np.record has an attribute of this name")
        cls._fields = cls._fields + [
            (name, *(get_args(hint)[1:] if get_origin(hint) is Annotated else [hint]))
            for name, hint in annotations.items()
        ]
        cls.dtype = np.dtype((np.record, np.dtype(cls._fields, align=aligned)))

    @classmethod
    def allocate(cls, **values: Any) -> Self:
        """Return one record with these field values, and zero in every other field."""
        record = cls.allocate_array(1)[0]
        for name, value in values.items():
            setattr(record, name, value)
        return record

    @classmethod
    def allocate_array(cls, length: int) -> RecordArray[Self]:
        """Return `length` records with zero in every field."""
        return cast(RecordArray[Self], np.zeros(length, cls.dtype))

    @classmethod
    def build_array(cls, rows: Any) -> RecordArray[Self]:
        """Return one record for each tuple of field values."""
        return cast(RecordArray[Self], np.array(rows, cls.dtype))
