"""Between Python's arrays and tensors. Numbers pass through DLPack both ways."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._errors import Error
from ._lists import exact_array
from ._native import Tensor, decode, from_arrow_stream
from ._xarray import is_of_xarray, variable_tensor

NUMPY_MAX_RANK = 64


class Media(NamedTuple):
    """An element of an image, audio or video tensor. The payload is never decoded."""

    tag: str
    payload: bytes
    dtype: str = "image"


def to_tensor(source: Any, copy: bool | None) -> Tensor:
    if isinstance(source, Tensor):
        return source
    if type(source) is not np.ndarray and is_of_xarray(source):
        return variable_tensor(source, copy)
    if hasattr(source, "__tensorwire__"):  # A View of the FlatBuffers helper.
        return to_tensor(source.__tensorwire__(), copy)
    if not isinstance(source, np.ndarray) and hasattr(source, "__dlpack__"):
        return from_dlpack(resolved(source), share=copy is False)
    if is_arrow_column(source):
        return only_column(source)
    array = as_numpy(source)
    if array.dtype.kind in "OSTU":
        return from_objects(array)
    if array.dtype.kind in "mM":
        advice = "use astype('int64'), or for a frame's index reset_index(drop=True)"
        raise Error(f"a tensor can't hold {array.dtype}; {advice}", "Unsupported")
    share = copy is False or (copy is None and is_of_bytes(array))
    if not array.dtype.isnative or any(stride % max(array.itemsize, 1) for stride in array.strides):
        array, share = array.astype(array.dtype.newbyteorder("="), order="C"), True
    if array.dtype.type.__module__ == "ml_dtypes":
        bits = from_dlpack(array.view(f"u{array.itemsize}"), share)
        return bits.reinterpret(array.dtype.name)
    return from_dlpack(array, share)


def resolved(source: Any) -> Any:
    """PyTorch keeps a negation or a conjugation as a flag, which DLPack doesn't carry."""
    if hasattr(source, "resolve_neg"):
        return source.detach().resolve_conj().resolve_neg()
    return source


def is_arrow_column(source: Any) -> bool:
    """Whether it is a column of polars or pyarrow. Through numpy, its nulls would become NaNs."""
    return (
        hasattr(source, "__arrow_c_stream__")
        and hasattr(source, "null_count")
        and not hasattr(source, "columns")
    )


def only_column(source: Any) -> Tensor:
    tensors = arrow_tensors(source)
    if len(tensors) != 1:
        raise Error(f"the column is {len(tensors)} tensors; pass it to from_arrow", "Unsupported")
    return Tensor(tensors[0], name="")


def arrow_tensors(source: Any) -> list[Tensor]:
    """Reads Arrow for a function that has no options for that, so advice points to from_arrow."""
    try:
        return from_arrow_stream(source.__arrow_c_stream__())
    except Error as error:
        if advice := str(error).removeprefix(error.reason).removeprefix("; "):
            message = f"{error.reason}; read it with from_arrow, and there {advice}"
            raise Error(message, error.kind, error.reason) from None
        raise


def as_numpy(source: Any) -> NDArray[Any]:
    if type(source) is np.ndarray:
        return source
    if isinstance(source, bytes):
        return np.frombuffer(source, np.uint8)
    if isinstance(source, Media):
        return object_array([source], ())
    if isinstance(source, list) and source and all(isinstance(one, Media) for one in source):
        return object_array(source, (len(source),))
    return exact_array(source)


def is_of_bytes(array: NDArray[Any]) -> bool:
    """Whether its memory is that of `bytes`, and so can never change.

    A read-only array may be a view of one that changes, and pickle makes writable views of bytes.
    """
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        if isinstance(owner, np.ndarray) and owner.flags.writeable:
            return False
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return isinstance(owner, bytes)


def from_dlpack(source: Any, share: bool) -> Tensor:
    try:
        try:
            capsule = source.__dlpack__(max_version=(1, 1))
        except TypeError:
            capsule = source.__dlpack__()
    except (BufferError, RuntimeError) as cause:
        raise Error(f"the array can't be a tensor: {cause}", "Unsupported") from None
    return Tensor._from_capsule(capsule, share)


def from_objects(array: NDArray[Any]) -> Tensor:
    items = array.ravel().tolist()
    if array.dtype.kind != "S" and all(isinstance(item, str) for item in items):
        try:
            return Tensor._from_elements("string", array.shape, [("", t.encode()) for t in items])
        except UnicodeEncodeError as cause:
            raise Error(str(cause), "Malformed") from None
    if all(isinstance(item, bytes) for item in items):
        return Tensor._from_elements("binary", array.shape, [("", item) for item in items])
    if all(isinstance(item, Media) and item.dtype == items[0].dtype for item in items):
        return Tensor._from_elements(items[0].dtype, array.shape, [item[:2] for item in items])
    raise Error("objects must be all str, all bytes, or all Media of one dtype", "Unsupported")


def object_array(items: list[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    return np.fromiter(items, object, len(items)).reshape(shape)


def to_numpy(tensor: Tensor) -> NDArray[Any]:
    width, name = tensor._element
    if len(tensor.shape) > NUMPY_MAX_RANK:
        raise Error(f"numpy has at most {NUMPY_MAX_RANK} axes", "Unsupported")
    array: NDArray[Any]
    if width is None:
        array = variable_to_numpy(tensor)
    elif hasattr(np, name):
        array = np.from_dlpack(tensor._shared())
    else:
        array = np.from_dlpack(tensor.reinterpret(f"u{8 * width}")._shared())
        array = array.view(extension_dtype(name))
    array.setflags(write=False)
    return array


def variable_to_numpy(tensor: Tensor) -> NDArray[Any]:
    tagged = tensor._elements()
    if tensor.dtype == "string":
        texts = [data.decode() for _, data in tagged]
        return np.array(texts, np.dtypes.StringDType()).reshape(tensor.shape)
    if tensor.dtype == "binary":
        return object_array([data for _, data in tagged], tensor.shape)
    return object_array([Media(tag, data, tensor.dtype) for tag, data in tagged], tensor.shape)


def extension_dtype(name: str) -> Any:
    try:
        import ml_dtypes
    except ImportError:
        message = f"numpy has no {name}; install ml_dtypes, or cast the tensor to f32"
        raise Error(message, "TypeMismatch") from None
    return getattr(ml_dtypes, name)


def as_array(tensor: Tensor, dtype: DTypeLike | None, copy: bool | None) -> NDArray[Any]:
    return np.asarray(to_numpy(tensor), dtype, copy=copy)


def dtype_name(dtype: Any) -> str:
    """The name of a dtype that is given as a string, or as one of numpy or PyTorch."""
    return np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else str(dtype)


def unpickle(data: bytes) -> Tensor:
    return decode(bytes(data), format="flatbuffer")[0][0]
