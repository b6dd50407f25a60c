"""The ways in which several tensors may be passed."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ._errors import Error
from ._file import File
from ._named import Tensors
from ._native import Tensor, from_arrow_stream


def listed(tensors: Any, copy: bool | None) -> list[Tensor]:
    """All the tensors at once, so those whose memory may not last are copied."""
    return [
        Tensor(one, name=name, copy=copy if is_lasting else None)
        for name, one, is_lasting in items(tensors, may_be_empty=True)
    ]


def each(tensors: Any, may_be_empty: bool = False) -> Iterator[tuple[Tensor, bool]]:
    """Each tensor without a copy, and whether it stays good after the next one is taken."""
    for name, one, is_lasting in items(tensors, may_be_empty):
        yield Tensor(one, name=name, copy=False), is_lasting


def items(tensors: Any, may_be_empty: bool) -> Iterator[tuple[str | None, Any, bool]]:
    """The name and the array of each, and whether that memory lasts.

    A generator, or a mapping that computes its values, may fill one buffer again and again.
    """
    if isinstance(tensors, File) and tensors._is_used:
        raise Error("the file has been read from or closed, so tensors would be missing; reopen it")
    if isinstance(tensors, Mapping):
        is_lasting = type(tensors).__getitem__ is dict.__getitem__
        yield from ((name, one, is_lasting) for name, one in tensors.items())
    elif isinstance(tensors, list | tuple | Tensors | File):
        yield from ((None, one, True) for one in tensors)
    elif isinstance(tensors, Iterator):
        count = 0
        for one in tensors:
            count += 1
            yield None, one, False
        if count == 0 and not may_be_empty:
            raise Error("the iterator is used up, or empty; pass [] to save no tensors")
    elif hasattr(tensors, "iloc") and hasattr(tensors, "columns"):
        yield from pandas_columns(tensors)
    elif hasattr(tensors, "__arrow_c_stream__") and not hasattr(tensors, "dtype"):
        yield from ((None, one, True) for one in from_arrow_stream(tensors.__arrow_c_stream__()))
    else:
        yield None, tensors, True


def pandas_columns(frame: Any) -> Iterator[tuple[str, Any, bool]]:
    """Column by column, since pandas needs pyarrow for Arrow, and takes NaN for a null there."""
    for name, column in frame.items():
        array = column.to_numpy()
        if not isinstance(column.dtype, np.dtype) and column.isna().any():
            raise Error(f"the column {name!r} has a null, which a tensor can't hold", "Unsupported")
        if array.dtype == object and len(array) and isinstance(array[0], np.ndarray | list):
            array = list(array)
        yield str(name), array, True
