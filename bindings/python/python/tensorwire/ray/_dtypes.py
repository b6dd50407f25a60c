"""The dtypes that Ray's arrays lack, as ones that they have, and back with every bit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import Error, Tensor

AS_THEY_ARE = {"bool", "f16", "f32", "f64", *(f"{s}{n}" for s in "iu" for n in (8, 16, 32, 64))}
AS_FLOAT_PAIRS = {"complex64": "f4", "complex128": "f8"}
#: The bits of the fraction, for the dtypes whose NaNs differ in it. A cast would make them all one.
FRACTION_BITS = {"bf16": 7, "f8e5m2": 2}
F32_FRACTION_BITS = 23


def widened(tensor: Tensor) -> Tensor:
    """The same numbers in a dtype that Arrow has. Complex ones get a last axis for their parts."""
    if tensor._element[0] is None or tensor.dtype in AS_THEY_ARE:
        return tensor
    if tensor.dtype in AS_FLOAT_PAIRS:
        numbers = np.ascontiguousarray(tensor.numpy()[..., None])
        return Tensor(numbers.view(AS_FLOAT_PAIRS[tensor.dtype]), copy=False)
    wide = tensor.cast("i8" if "int" in tensor.dtype else "f32")
    if tensor.dtype not in FRACTION_BITS or not (is_nan := np.isnan(wide.numpy())).any():
        return wide
    bits = wide.numpy().view("u4").copy()
    width = FRACTION_BITS[tensor.dtype]
    fractions = bits_of(tensor)[is_nan].astype("u4") % 2**width
    bits[is_nan] -= bits[is_nan] % 2**F32_FRACTION_BITS
    bits[is_nan] += fractions << (F32_FRACTION_BITS - width)
    return Tensor(bits.view("f4"), copy=False)


def narrowed(wide: Tensor, dtype: str) -> Tensor | None:
    """The reverse, unless the dtype no longer holds the values."""
    if dtype in AS_FLOAT_PAIRS:
        if wide.shape[-1:] != (2,) or wide.numpy().dtype != AS_FLOAT_PAIRS[dtype]:
            return None
        return Tensor(np.ascontiguousarray(wide.numpy()).view(dtype)[..., 0])
    try:
        tensor = wide.cast(dtype)
    except Error:
        return None
    if dtype not in FRACTION_BITS or wide.dtype != "f32":
        return tensor
    if not (is_nan := np.isnan(wide.numpy())).any():
        return tensor
    bits, width = bits_of(tensor).copy(), FRACTION_BITS[dtype]
    fractions = (wide.numpy().view("u4")[is_nan] >> (F32_FRACTION_BITS - width)) % 2**width
    if not fractions.all():
        # Without a fraction, such a NaN would become an infinity.
        return None
    bits[is_nan] -= bits[is_nan] % 2**width
    bits[is_nan] += fractions.astype(bits.dtype)
    return Tensor(bits).reinterpret(dtype)


def bits_of(tensor: Tensor) -> NDArray[Any]:
    return tensor.reinterpret(f"u{8 * (tensor._element[0] or 1)}").numpy()
