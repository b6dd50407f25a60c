"""Between tensors and the rows of a Dataset."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import Tensor, decode, encode
from ._dtypes import narrowed, widened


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
    if not (as_array and array_kind(tensor)):
        array = np.frombuffer(encode(tensor, "flatbuffer"), np.uint8)
        labels["encoded"] = True
    else:
        wide = widened(tensor)
        array = wide.numpy()
        if wide.dtype != tensor.dtype:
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
    else:
        tensor = Tensor(array)
        if stored_as == array.dtype.name and (narrow := narrowed(tensor, dtype)) is not None:
            tensor = narrow
    names = labels.get("dim_names", [])
    fitting = names if len(names) == len(tensor.shape) else None
    return Tensor(tensor, name=row.get("name"), dim_names=fitting, metadata=labels.get("metadata"))
