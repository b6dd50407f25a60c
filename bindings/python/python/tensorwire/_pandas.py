"""The frames and columns of pandas, which is never imported here."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from ._errors import Error, Notice


def is_frame(source: Any) -> bool:
    return hasattr(source, "iloc") and hasattr(source, "columns")


def has_own_index(source: Any, rows_before: int = 0) -> bool:
    """Whether its index says more than each row's position, in it or after those before it."""
    index = source.index
    if index.names != [None] or (len(index) > 0 and index.dtype.kind not in "iu"):
        return True
    positions = np.arange(len(index))
    return not any(np.array_equal(index, positions + start) for start in {0, rows_before})


def check_column(column: Any) -> None:
    """Refuses a Series, an Index or an array of pandas that has more than a tensor can hold."""
    if has_null(column):
        raise Error("a tensor can't hold a null", "Unsupported")
    if hasattr(column, "iloc") and has_own_index(column):
        advice = "pass its to_numpy() for the values alone, or save its to_frame()"
        raise Error(f"a tensor has no place for the index of a Series; {advice}", "WouldLoseData")


def columns_of(frame: Any, rows_before: int) -> Iterator[tuple[str, Any]]:
    """Each column's name and values, and then those of the index.

    Arrow is no way here, since pandas needs pyarrow for it, and takes NaN for a null there.
    """
    columns = [(str(name), column) for name, column in frame.items()]
    if has_own_index(frame, rows_before):
        columns += index_columns(frame.index, {name for name, _ in columns})
    if frame.attrs:
        warnings.warn(f"the frame's attrs are left out: {list(frame.attrs)}", Notice, stacklevel=2)
    for name, column in columns:
        yield name, values_of(name, column)


def index_columns(index: Any, taken: set[str]) -> Iterator[tuple[str, Any]]:
    """Its levels, under the names that `reset_index` gives them."""
    for level, name in enumerate(index.names):
        if name is None:
            name = "index" if index.nlevels == 1 and "index" not in taken else f"level_{level}"
        if str(name) in taken:
            advice = "use rename_axis, or reset_index(drop=True)"
            raise Error(f"the index and a column are both called {name!r}; {advice}")
        yield str(name), index.get_level_values(level)


def values_of(name: str, column: Any) -> Any:
    if has_null(column):
        raise Error(f"the column {name!r} has a null, which a tensor can't hold", "Unsupported")
    array = column.to_numpy()
    if array.dtype == object and len(array) and isinstance(array[0], np.ndarray | list):
        return list(array)
    return array


def has_null(column: Any) -> bool:
    """In a dtype of numpy's, a NaN is a value."""
    return not isinstance(column.dtype, np.dtype) and bool(column.isna().any())
