"""Lists and columns as numpy arrays. Left to itself, numpy would change or drop some values."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import Error
from ._native import Tensor
from ._pandas import check_column

SCALARS = {bool, int, float, complex, str, bytes}


def exact_array(source: Any) -> NDArray[Any]:
    try:
        array = np.asarray(source)
        # numpy's own strings would lose their last NULs, and turn numbers into text.
        if array.dtype.kind in "SU" and not isinstance(source, np.ndarray):
            array = np.asarray(source, object)
    except ValueError as cause:
        raise Error(str(cause), "Unsupported") from None
    types = checked_types(source)
    # numpy finds one dtype for all, which may be a float even for Python's integers alone.
    if (len(types) > 1 or int in types) and array.dtype.kind in "fcV":
        refuse_rounding(source, array)
    return array


def checked_types(source: Any) -> set[object]:
    """The types and dtypes of what nested lists hold. It refuses what has more than its values."""
    if isinstance(source, Sequence) and not isinstance(source, str | bytes | memoryview):
        types: set[object] = set(map(type, source))
        if types and types <= {list, tuple}:
            # Many short rows are quicker as one.
            return checked_types(list(itertools.chain.from_iterable(source)))
        return types if types <= SCALARS else set().union(*map(checked_types, source))
    if isinstance(source, np.ma.MaskedArray):
        raise Error("a tensor can't hold a mask", "Unsupported")
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns"):
        raise Error("a table is several tensors; pass it to save or from_arrow", "Unsupported")
    if isinstance(source, Tensor) and any(source.dim_names):
        raise Error("the axis names would be lost; join tensors with stack", "WouldLoseData")
    if hasattr(source, "isna"):
        check_column(source)
    # It is a method in polars, and a number in pyarrow.
    nulls = getattr(source, "null_count", 0)
    if nulls() if callable(nulls) else nulls:
        raise Error("a tensor can't hold a null", "Unsupported")
    return {str(source.dtype) if hasattr(source, "dtype") else type(source)}


def refuse_rounding(source: Any, array: NDArray[Any]) -> None:
    # numpy picks a float that holds all but the largest integers. ml_dtypes doesn't.
    is_numpys = array.dtype.type.__module__ == "numpy"
    suspects = np.abs(array) >= np.float64(2**53) if is_numpys else np.ones(array.shape, bool)
    if not suspects.any():
        return
    given = np.asarray(source, object)[suspects]
    for one, made in zip(given, array[suspects].tolist(), strict=True):
        # Only Python's own numbers compare exactly. A NaN differs from itself.
        value = one.item() if hasattr(one, "item") else one
        if value != made and value == value:
            raise Error(f"{array.dtype} would round the number {value}", "WouldLoseData")
