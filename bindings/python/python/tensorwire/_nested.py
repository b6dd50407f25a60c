"""A dict as a pickle and its arrays, from which the library writes a PyTorch checkpoint."""

import array
import io
import pickle
from collections.abc import Hashable
from typing import Any

import numpy as np

from ._errors import Error
from ._native import Tensor
from ._tensors import named

PROTOCOLS = "__dlpack__", "__array__", "__arrow_c_stream__", "__tensorwire__"


def pickled(nested: dict[Any, Any]) -> tuple[bytes, list[Tensor]]:
    """The library rebuilds the pickle from plain values alone, so no class of it is written."""
    out = io.BytesIO()
    pickler = Pickler(out, {id(value): str(key) for key, value in nested.items()})
    try:
        pickler.dump(nested)
    except (pickle.PicklingError, AttributeError, TypeError) as cause:
        raise Error(f"a value can't be saved: {cause}", "Unsupported") from None
    return out.getvalue(), [tensor for _, tensor in pickler.arrays]


class Pickler(pickle.Pickler):
    def __init__(self, out: io.BytesIO, names: dict[int, str]) -> None:
        super().__init__(out, protocol=2)
        self.names = names
        # Each array is kept, so that no later one takes its address.
        self.arrays: list[tuple[object, Tensor]] = []
        self.indexes: dict[Hashable, int] = {}

    def persistent_id(self, value: Any) -> tuple[str, int, bool, bool] | None:
        if not is_array(value):
            return None
        index = self.indexes.setdefault(identity(value), len(self.arrays))
        if index == len(self.arrays):
            self.arrays.append((value, named(value, self.names.get(id(value)), copy=False)))
        is_parameter = any(kind.__name__ == "Parameter" for kind in type(value).__mro__)
        return "storage", index, is_parameter, getattr(value, "requires_grad", False) is True


def is_array(value: object) -> bool:
    if isinstance(value, np.generic):
        return False
    has_protocol = any(hasattr(type(value), protocol) for protocol in PROTOCOLS)
    return has_protocol or isinstance(value, memoryview | array.array)


def identity(value: Any) -> Hashable:
    """A state dict has tied weights as two objects on the same memory."""
    if not hasattr(value, "data_ptr") or str(value.layout) != "torch.strided" or value.is_nested:
        return id(value)
    flags = value.is_neg(), value.is_conj()
    place = value.device, value.data_ptr(), value.dtype, value.shape, value.stride(), flags
    # What has no memory of its own has the address 0.
    return place if value.data_ptr() else id(value)
