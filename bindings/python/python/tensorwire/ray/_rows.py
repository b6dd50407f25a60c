"""Between tensors and the rows of a Dataset."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import Error, Tensor, decode, encode

AS_THEY_ARE = {"bool", "f16", "f32", "f64", *(f"{s}{n}" for s in "iu" for n in (8, 16, 32, 64))}
AS_FLOAT_PAIRS = {"complex64": "f4", "complex128": "f8"}


def array_kind(tensor: Tensor) -> tuple[str, int] | None:
    """What the arrays of one Ray column must share, or None for a tensor that can't be one.

    Ray refuses unlike dtypes, and pads unlike ranks. It holds only numbers, and at least one.
    """
    is_array = tensor._element[0] is not None and 0 not in tensor.shape
    return (tensor.dtype, len(tensor.shape)) if is_array else None


def to_row(tensor: Tensor, path: str = "", *, as_array: bool = False) -> dict[str, Any]:
    """The row that stands for a tensor. Its `tensor` is encoded bytes, so that any rows can share a
    Dataset. Ask for `as_array` only if all its tensors have one dtype and rank."""
    labels: dict[str, Any] = {"dim_names": tensor.dim_names, "metadata": tensor.metadata}
    width = tensor._element[0]
    if width is None or not (as_array and array_kind(tensor)):
        array = np.frombuffer(encode(tensor, "flatbuffer"), np.uint8)
        labels["encoded"] = True
    elif tensor.dtype in AS_THEY_ARE:
        array = tensor.numpy()
    elif tensor.dtype in AS_FLOAT_PAIRS:
        array = np.ascontiguousarray(tensor.numpy()[..., None]).view(AS_FLOAT_PAIRS[tensor.dtype])
        labels["stored"] = [array.dtype.name, tensor.dtype]
    else:
        wide = widened(tensor)
        array = wide.numpy()
        if wide.cast(tensor.dtype) != tensor:
            labels["nans"] = tensor.reinterpret(f"u{8 * width}").numpy()[np.isnan(array)].tolist()
        labels["stored"] = [array.dtype.name, tensor.dtype]
    labels["scalar"] = array.ndim == 0
    row = {"path": path, "name": tensor.name or "", "tensor": np.atleast_1d(array)}
    return row | {"labels": json.dumps(labels)}


def to_tensor(row: Mapping[str, Any]) -> Tensor:
    """The tensor of a row. Labels that no longer fit its array give way."""
    array, labels = np.asarray(row["tensor"]), json.loads(row.get("labels") or "{}")
    stored_as, dtype = labels.get("stored", [None, None])
    if labels.get("scalar") and array.shape == (1,):
        array = array.reshape(())
    if labels.get("encoded"):
        tensor = decode(array.tobytes(), "flatbuffer")[0]
    elif stored_as != array.dtype.name:
        tensor = Tensor(array)
    elif dtype in AS_FLOAT_PAIRS:
        tensor = Tensor(np.ascontiguousarray(array).view(dtype)[..., 0])
    else:
        tensor = narrowed(array, dtype, labels.get("nans"))
    names = labels.get("dim_names", [])
    fitting = names if len(names) == len(tensor.shape) else None
    return Tensor(tensor, name=row.get("name"), dim_names=fitting, metadata=labels.get("metadata"))


def widened(tensor: Tensor) -> Tensor:
    """The same values in a dtype that Arrow has."""
    return tensor.cast("i8" if "int" in tensor.dtype else "f32")


def narrowed(array: NDArray[Any], dtype: str, nans: list[int] | None) -> Tensor:
    """The array in its first dtype, if that still holds its values. `nans` are their own bits."""
    try:
        tensor = Tensor(array).cast(dtype)
    except Error:
        return Tensor(array)
    if nans is None or np.isnan(array).sum() != len(nans):
        return tensor
    bits = tensor.reinterpret(f"u{8 * (tensor._element[0] or 1)}").numpy().copy()
    bits[np.isnan(array)] = nans
    return Tensor(bits).reinterpret(dtype)
