"""Adds tensors to a FlatBuffer, and reads them back, checked. It needs only `flatbuffers`.

    image = add(builder, View.of(array, name="image"))    # the offset for a tensorwire.Tensor field
    array = read(request.Image()).numpy()

`tensorwire schema --lang python` wrote this file. numpy is imported only by what gives or takes
its arrays, ml_dtypes only for the dtypes that numpy lacks, and tensorwire only for its tensors.
"""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import flatbuffers

# The members of the union `Type`.
_INT, _FLOAT, _BOOL, _FIXED, _BINARY, _UTF8 = 2, 3, 6, 15, 19, 20

# Each dtype's bits (0 if elements vary in length), its `Type` with that table's two fields, and
# its name in numpy or ml_dtypes. The first dtype with a `Type` is the one that it means by itself.
DTYPES: dict[str, tuple[int, tuple[int, int, int], str]] = {
    **{f"i{bits}": (bits, (_INT, bits, 1), f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": (bits, (_INT, bits, 0), f"uint{bits}") for bits in (8, 16, 32, 64)},
    "f16": (16, (_FLOAT, 0, 0), "float16"),
    "f32": (32, (_FLOAT, 1, 0), "float32"),
    "f64": (64, (_FLOAT, 2, 0), "float64"),
    "bool": (8, (_INT, 8, 0), "bool"),
    "bf16": (16, (_FIXED, 2, 0), "bfloat16"),
    "complex64": (64, (_FIXED, 8, 0), "complex64"),
    "complex128": (128, (_FIXED, 16, 0), "complex128"),
    "f8e4m3fn": (8, (_FIXED, 1, 0), "float8_e4m3fn"),
    "f8e4m3fnuz": (8, (_FIXED, 1, 0), "float8_e4m3fnuz"),
    "f8e5m2": (8, (_FIXED, 1, 0), "float8_e5m2"),
    "f8e5m2fnuz": (8, (_FIXED, 1, 0), "float8_e5m2fnuz"),
    "f8e8m0": (8, (_FIXED, 1, 0), "float8_e8m0fnu"),
    "f4e2m1": (4, (_FIXED, 1, 0), "float4_e2m1fn"),
    **{f"{u}int{n}": (n, (_FIXED, 1, 0), f"{u}int{n}") for u in ("", "u") for n in (4, 2)},
    "string": (0, (_UTF8, 0, 0), "object"),
    **dict.fromkeys(["binary", "image", "audio", "video"], (0, (_BINARY, 0, 0), "object")),
}

# Two versions of an Arrow message, and the member of its header that is a tensor.
_V4, _V5, _TENSOR = 3, 4, 4

_MAX_RANK = 255
_MAX_BYTES = 2**31 - 1
# Any number of fields may point at one string or shape, so their sum has a limit.
_MAX_HEADER_BYTES = 128 << 20


class TableError(ValueError):
    """The table, or the view, is no valid tensor."""


@dataclass(frozen=True, eq=False)
class View:
    """A valid tensor in little-endian bytes that it doesn't own.

    Strides are in bytes, and none mean row-major. Elements narrower than a byte take one each.
    n elements of varying length are n + 1 offsets of 64 bits, and then their bytes.
    """

    dtype: str
    shape: Sequence[int]
    data: bytes | memoryview = field(repr=False)
    strides: Sequence[int] = ()
    dim_names: Sequence[str | None] = ()
    name: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", memoryview(self.data).cast("B") if len(self.data) else b"")
        _need(self.dtype in DTYPES, f"the dtype {self.dtype!r} is unknown")
        _need(len(self.shape) <= _MAX_RANK, f"a tensor has at most {_MAX_RANK} axes")
        for given in (self.strides, self.dim_names):
            _need(len(given) in (0, len(self.shape)), "each axis needs one stride, and one name")
        _need(min([0, *self.shape, *self.strides]) == 0, "a size or a stride is negative")
        sizes = math.prod(filter(None, self.shape)) * max(self._width, 1)
        _need(sizes < 2**63, "the shape overflows")
        if self._width:
            self._check_span()
        else:
            self._check_elements()

    @classmethod
    def of(cls, array: Any, **labels: Any) -> View:
        """A view of a numpy array, of lists or of a `tensorwire.Tensor`, which is copied.

        It takes any of `dim_names`, `name` and `metadata`.
        """
        if type(array).__module__ == "tensorwire":
            frame = __import__("tensorwire").encode(array, "flatbuffer")
            return replace(read_frame(frame)[0], **labels)
        array = _exact_array(array)
        if array.dtype.kind in "OSTU":
            return cls.of_elements(array.shape, array.ravel().tolist(), **labels)
        dtypes = [dtype for dtype, (_, _, name) in DTYPES.items() if name == array.dtype.name]
        _need(bool(dtypes), f"a tensor can't have the dtype {array.dtype}")
        if array.dtype.byteorder == ">":
            array = array.astype(array.dtype.newbyteorder("<"))
        return cls(dtypes[0], array.shape, array.ravel().view("u1").data, **labels)

    @classmethod
    def of_elements(
        cls, shape: Sequence[int], elements: Iterable[str | bytes], dtype: str = "", **labels: Any
    ) -> View:
        """A tensor of strings, or of bytes, from its elements in row-major order."""
        elements = list(elements)
        dtype = dtype or ("string" if all(isinstance(one, str) for one in elements) else "binary")
        kind = str if dtype == "string" else bytes
        _need(dtype in DTYPES and DTYPES[dtype][0] == 0, f"{dtype} is no dtype of varying length")
        _need(all(isinstance(one, kind) for one in elements), "not all are str, or all bytes")
        _need(len(elements) == math.prod(shape), "the elements don't fill the shape")
        parts = [one.encode() if isinstance(one, str) else one for one in elements]
        offsets = itertools.accumulate(map(len, parts), initial=0)
        data = struct.pack(f"<{len(parts) + 1}q", *offsets) + b"".join(parts)
        return cls(dtype, shape, data, **labels)

    def numpy(self) -> Any:
        """An array that shares the bytes. Strings and bytes are copied into an array of objects."""
        import numpy as np

        if not self._width:
            return np.array(self.elements(), object).reshape(self.shape)
        name = DTYPES[self.dtype][2]
        dtype = getattr(np, name, None) or getattr(__import__("ml_dtypes"), name)
        return np.ndarray(self.shape, dtype, self._normalised(), 0, tuple(self.strides) or None)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return __import__("numpy").array(self.numpy(), dtype, copy=copy)

    def __tensorwire__(self) -> Any:
        """What `tensorwire.Tensor(view)` calls, so that the labels come along."""
        return __import__("tensorwire").decode(write_frame(self), "flatbuffer")[0]

    def elements(self) -> list[str | bytes]:
        """The strings or bytes, in row-major order. Media is a tag's length, the tag, a payload."""
        _need(not self._width, f"{self.dtype} elements have a fixed width; use row_major")
        return [_text(one) if self.dtype == "string" else bytes(one) for one in self._parts()]

    def row_major(self) -> bytes | memoryview:
        """The bytes of the elements in row-major order, copied only if they lie otherwise."""
        data, run, axes = self._normalised(), self._width, self._axes()
        while axes and axes[-1][0] == run:
            run *= axes.pop()[1]
        if not axes:
            return data[:run] if run else data
        _need(math.prod(self.shape) * self._width <= _MAX_BYTES, "the elements pass 2 GiB")
        gathered = bytearray()
        for start in _starts(axes):
            gathered += data[start : start + run]
        return memoryview(gathered)

    @property
    def _width(self) -> int:
        return -(-DTYPES[self.dtype][0] // 8)

    def _axes(self) -> list[tuple[int, int]]:
        """The stride and the size of each axis whose stride matters."""
        if not self._width or 0 in self.shape:
            return []
        rest = range(1, len(self.shape) + 1)
        strides = self.strides or [self._width * math.prod(self.shape[axis:]) for axis in rest]
        return [axis for axis in zip(strides, self.shape, strict=True) if axis[1] > 1]

    def _check_span(self) -> None:
        span, has_gaps = 0 if 0 in self.shape else self._width, False
        for stride, size in sorted(self._axes()):
            has_gaps |= stride != span
            span += stride * (size - 1)
        fits = span == len(self.data) or (has_gaps and span < len(self.data))
        _need(fits, f"the elements need {span} bytes, but the data has {len(self.data)}")

    def _check_elements(self) -> None:
        _need(not self.strides, f"{self.dtype} elements can't have strides")
        for one in self._parts():
            if self.dtype == "string":
                _text(one)
            elif self.dtype != "binary":
                _need(len(one) > 0 and one[0] < len(one), "an element is too short for its tag")
                _text(one[1 : 1 + one[0]])

    def _parts(self) -> Iterator[bytes | memoryview]:
        start = 8 * (math.prod(self.shape) + 1)
        _need(start <= len(self.data), "the data is too short for its offsets")
        _need(not any(self.data[:8]), "the first offset is not 0")
        values = self.data[start:]
        for (low,), (high,) in itertools.pairwise(struct.iter_unpack("<q", self.data[:start])):
            _need(low <= high <= len(values), "the offsets decrease or pass the values")
            yield values[low:high]

    def _normalised(self) -> bytes | memoryview:
        """Any byte but 0 is true, and a narrow element is the low bits of its byte."""
        bits = 1 if self.dtype == "bool" else DTYPES[self.dtype][0]
        if not 0 < bits < 8:
            return self.data
        table = bytes(min(byte, 1) if bits == 1 else byte % 2**bits for byte in range(256))
        normal = bytes(self.data).translate(table)
        return self.data if normal == self.data else normal


def read(table: Any) -> View:
    """The tensor of a table that your generated code gave you. It shares that table's bytes."""
    _need(table is not None, "the field has no tensor")
    # A union gives the runtime's own table.
    table = getattr(table, "_tab", table)
    return _Reader(table.Bytes).tensor(table.Pos)


def read_frame(data: bytes | bytearray | memoryview) -> tuple[View, int]:
    """The tensor of the `flatbuffer` or `arrow-tensor` frame at the start, and its length."""
    reader = _Reader(data)
    if reader.number(0, "i") == -1:
        start, message = 8 + reader.number(4, "I"), reader.follow(8)
        is_known = reader.scalar(message, 0, "h") in (_V4, _V5)
        _need(is_known and reader.scalar(message, 1, "B") == _TENSOR, "the message holds no tensor")
        table, outer = reader.child(message, 2), reader.metadata(message, 4)
        size = padded = reader.scalar(message, 3, "q")
    else:
        start, table, outer = _padded(4 + reader.number(0, "I"), 64), reader.follow(4), {}
        size = sum(reader.data_range(table))
        padded = _padded(size, 8)
    _need(0 <= size <= len(reader.bytes) - start, "the frame is cut short")
    view = reader.tensor(table, range(start, start + size), outer)
    return view, min(start + padded, len(reader.bytes))


def write_frame(view: View, format: str = "flatbuffer") -> bytes:
    """The bytes of a frame in the format "flatbuffer" or "arrow-tensor"."""
    _need(format in ("flatbuffer", "arrow-tensor"), "a frame is flatbuffer or arrow-tensor")
    builder, body = flatbuffers.Builder(), view.row_major()
    table, size = _add_tensor(builder, view, len(body), 0), _padded(len(body), 8)
    if format == "flatbuffer":
        builder.FinishSizePrefixed(table)
        head = bytes(builder.Output())
    else:
        builder.StartObject(4)
        builder.PrependInt64Slot(3, size, 0)
        builder.PrependUOffsetTRelativeSlot(2, table, 0)
        builder.PrependInt16Slot(0, _V5, 0)
        builder.PrependUint8Slot(1, _TENSOR, 0)
        builder.Finish(builder.EndObject())
        head = struct.pack("<ii", -1, _padded(8 + builder.Offset(), 64) - 8) + builder.Output()
    return b"".join([head.ljust(_padded(len(head), 64), b"\0"), body, bytes(size - len(body))])


def read_bundle(data: bytes | bytearray | memoryview) -> tuple[list[View], Mapping[str, str]]:
    """The tensors and the metadata of a bundle."""
    reader = _Reader(data)
    start = bytes(reader.bytes[:12])
    prefix = 0 if start[4:8] == b"TWBN" else 4
    _need(start[prefix + 4 : prefix + 8] == b"TWBN", "the identifier TWBN is missing")
    _need(not prefix or reader.number(0, "I") + 4 == len(reader.bytes), "the size prefix is wrong")
    root = reader.follow(prefix)
    _need(bool(reader.field(root, 0)), "the bundle lacks its tensors")
    tensors = [reader.tensor(reader.follow(at)) for at in reader.vector(root, 0, 4)]
    return tensors, reader.metadata(root, 1)


def add(builder: flatbuffers.Builder, view: View) -> int:
    """Adds a tensor, and gives the offset for your field. Call it before you start your table."""
    cells = view.row_major()
    _need(builder.Offset() + len(cells) + 128 <= _MAX_BYTES, "a FlatBuffer stops at 2 GiB")
    builder.StartVector(1, len(cells), 64)
    builder.head -= len(cells)
    builder.Bytes[builder.head : builder.head + len(cells)] = cells
    return _add_tensor(builder, view, len(cells), builder.EndVector())


def _add_tensor(builder: flatbuffers.Builder, view: View, data_size: int, cells_at: int) -> int:
    axes, (code, first, second) = [], DTYPES[view.dtype][1]
    for size, name in itertools.zip_longest(view.shape, view.dim_names):
        name_at = _add_text(builder, name)
        builder.StartObject(2)
        builder.PrependInt64Slot(0, size, 0)
        builder.PrependUOffsetTRelativeSlot(1, name_at, 0)
        axes.append(builder.EndObject())
    shape_at = _add_vector(builder, axes)

    builder.StartObject(2)
    (builder.PrependInt16Slot if code == _FLOAT else builder.PrependInt32Slot)(0, first, 0)
    builder.PrependUint8Slot(1, second, 0)
    type_at = builder.EndObject()

    stated = None if _plain_dtype((code, first, second)) == view.dtype else view.dtype
    labels = [_add_text(builder, stated), _add_text(builder, view.name)]
    labels.append(_add_metadata(builder, view.metadata))
    extension_at = _add_table(builder, labels) if any(labels) else 0

    builder.StartObject(7)
    builder.PrependInt64(data_size)
    builder.PrependInt64(0)
    builder.PrependStructSlot(4, builder.Offset(), 0)
    for slot, offset in [(1, type_at), (2, shape_at), (5, extension_at), (6, cells_at)]:
        builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
    builder.PrependUint8Slot(0, code, 0)
    return int(builder.EndObject())


def write_bundle(views: Iterable[View], metadata: Mapping[str, str] | None = None) -> bytearray:
    """The bytes of a bundle."""
    builder = flatbuffers.Builder()
    tensors = _add_vector(builder, [add(builder, view) for view in views])
    builder.Finish(_add_table(builder, [tensors, _add_metadata(builder, metadata or {})]), b"TWBN")
    output: bytearray = builder.Output()
    return output


class _Reader:
    """The runtime has no verifier, so this checks each position before it reads there."""

    def __init__(self, data: bytes | bytearray | memoryview) -> None:
        self.bytes = memoryview(data).cast("B")
        self.header_bytes = 0
        self.known_metadata: dict[range, dict[str, str]] = {}

    def tensor(self, table: int, body: range | None = None, outer: Any = None) -> View:
        """A frame has a `body` in the place of `cells`, and may have `outer` metadata."""
        for slot, name in [(1, "type"), (2, "shape")]:
            _need(bool(self.field(table, slot)), f"the table lacks its {name}")
        axes_at, strides_at = self.vector(table, 2, 4), self.vector(table, 3, 8)
        later = range(7, self.number(table - self.number(table, "i"), "H") // 2 - 2)
        self.count(12 * (1 + len(axes_at) + len(strides_at) + len(later)))
        is_known = not any(self.field(table, slot) for slot in later)
        _need(is_known, "the table has an unknown field, which may change its values")
        axes, extension = [self.follow(at) for at in axes_at], self.child(table, 5)
        shape = tuple(self.scalar(axis, 0, "q") for axis in axes)
        strides = tuple(self.number(at, "q") for at in strides_at)
        dtype = self.dtype(table, self.text(extension, 0))
        _need(body is None or not self.field(table, 6), "a frame's table can't have `cells`")
        cells = self.vector(table, 6, 1) if body is None else body
        offset, length = self.data_range(table)
        _need(0 <= offset <= offset + length <= len(cells), "the data doesn't lie in the body")
        if body is not None and DTYPES[dtype][0] and len(shape) <= _MAX_RANK:
            # A frame's data may be longer than its elements.
            length = min(length, _span(-(-DTYPES[dtype][0] // 8), shape, strides))
        metadata = self.metadata(extension, 2)
        return View(
            dtype,
            shape,
            self.bytes[cells.start + offset :][:length],
            strides,
            tuple(self.text(axis, 1) or None for axis in axes),
            self.text(extension, 1) or None,
            {**outer, **metadata} if outer else metadata,
        )

    def data_range(self, table: int) -> tuple[int, int]:
        _need(bool(data := self.field(table, 4)), "the table lacks its data")
        return self.number(data, "q"), self.number(data + 8, "q")

    def dtype(self, table: int, stated: str) -> str:
        code, kind = self.scalar(table, 0, "B"), self.child(table, 1)
        self.field(kind, 0)  # A type without fields lies in the buffer too.
        if code == _BOOL and stated in ("", "bool"):
            return "bool"
        has_field = code in (_INT, _FLOAT, _FIXED)
        first = self.scalar(kind, 0, "h" if code == _FLOAT else "i") if has_field else 0
        stored = (code, first, int(code == _INT and self.scalar(kind, 1, "B") != 0))
        dtype = stated or _plain_dtype(stored)
        _need(dtype in DTYPES and DTYPES[dtype][1] == stored, "the type and the dtype don't fit")
        return dtype

    def metadata(self, table: int, slot: int) -> dict[str, str]:
        vector = self.vector(table, slot, 4)
        if vector not in self.known_metadata:
            self.count(48 * len(vector))
            entries = [(self.text(at, 0), self.text(at, 1)) for at in map(self.follow, vector)]
            self.known_metadata[vector] = dict(entries)
        return self.known_metadata[vector]

    def text(self, table: int, slot: int) -> str:
        vector = self.vector(table, slot, 1)
        self.count(len(vector))
        return _text(self.bytes[vector.start : vector.stop])

    def vector(self, table: int, slot: int, width: int) -> range:
        """The positions of a vector's elements."""
        if not (at := self.child(table, slot)):
            return range(0)
        end = at + 4 + width * self.number(at, "I")
        _need(end <= len(self.bytes), "a vector passes the end of the buffer")
        return range(at + 4, end, width)

    def child(self, table: int, slot: int) -> int:
        return (at := self.field(table, slot)) and self.follow(at)

    def scalar(self, table: int, slot: int, code: str) -> int:
        return (at := self.field(table, slot)) and self.number(at, code)

    def field(self, table: int, slot: int) -> int:
        """The position of a field; 0 if it, or the table, is left out."""
        if not table:
            return 0
        vtable, entry = table - self.number(table, "i"), 4 + 2 * slot
        offset = self.number(vtable + entry, "H") if entry + 2 <= self.number(vtable, "H") else 0
        return offset and table + offset

    def follow(self, at: int) -> int:
        target = at + self.number(at, "I")
        _need(target > 0 and target % 4 == 0, "an offset is not aligned")
        return target

    def number(self, at: int, code: str) -> int:
        _need(0 <= at <= len(self.bytes) - struct.calcsize(code), "an offset leaves the buffer")
        return int(struct.unpack_from("<" + code, self.bytes, at)[0])

    def count(self, size: int) -> None:
        self.header_bytes += size
        _need(self.header_bytes <= _MAX_HEADER_BYTES, "the names and shapes pass 128 MiB")


def _need(condition: bool, otherwise: str) -> None:
    if not condition:
        raise TableError(otherwise)


def _padded(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _span(width: int, shape: Sequence[int], strides: Sequence[int]) -> int:
    """The bytes from the first element to the end of the last."""
    if not strides or 0 in shape:
        return width * math.prod(shape)
    return width + sum(stride * (size - 1) for stride, size in zip(strides, shape, strict=False))


def _exact_array(values: Any) -> Any:
    """From lists, numpy would drop a last NUL, turn numbers into text, or round them."""
    import numpy as np

    array = np.asarray(values)
    _check_no_gaps(values)
    if array.dtype.kind in "SU" and not isinstance(values, np.ndarray):
        return np.asarray(values, object)
    if array.dtype.kind in "fcV" and isinstance(values, Sequence):
        for one, made in zip(np.asarray(values, object).flat, array.ravel().tolist(), strict=True):
            # Only Python's own numbers compare exactly. A NaN differs from itself.
            given = one.item() if hasattr(one, "item") else one
            _need(given == made or given != given, f"{array.dtype} would round the number {given}")
    return array


def _check_no_gaps(values: Any) -> None:
    """numpy would drop a mask or an index, and make a NaN of a null."""
    import numpy as np

    if isinstance(values, Sequence) and not isinstance(values, (str, bytes, memoryview)):
        for one in values:
            if not isinstance(one, (int, float, str, bytes)):
                _check_no_gaps(one)
    else:
        _need(not np.ma.is_masked(values), "a tensor can't hold a masked element")
        is_column = hasattr(values, "isna") or hasattr(values, "null_count")
        _need(not is_column, "a column or a table may have nulls; pass its to_numpy()")


def _text(data: bytes | memoryview) -> str:
    try:
        return str(data, "utf-8")
    except UnicodeDecodeError:
        raise TableError("a string is not UTF-8") from None


def _plain_dtype(stored: tuple[int, int, int]) -> str:
    found = [dtype for dtype, (_, kind, _) in DTYPES.items() if kind == stored]
    return found[0] if found and stored[0] != _FIXED else ""


def _starts(axes: list[tuple[int, int]]) -> Iterator[int]:
    (stride, size), outer = axes[-1], _starts(axes[:-1]) if axes[:-1] else [0]
    return (start + index * stride for start in outer for index in range(size))


def _add_text(builder: flatbuffers.Builder, text: str | None) -> int:
    return int(builder.CreateString(text)) if text else 0


def _add_table(builder: flatbuffers.Builder, offsets: list[int]) -> int:
    builder.StartObject(len(offsets))
    for slot, offset in enumerate(offsets):
        builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
    return int(builder.EndObject())


def _add_vector(builder: flatbuffers.Builder, tables: list[int]) -> int:
    builder.StartVector(4, len(tables), 4)
    for table in reversed(tables):
        builder.PrependUOffsetTRelative(table)
    return int(builder.EndVector())


def _add_metadata(builder: flatbuffers.Builder, metadata: Mapping[str, str]) -> int:
    entries = [
        _add_table(builder, [builder.CreateString(key), builder.CreateString(value)])
        for key, value in metadata.items()
    ]
    return _add_vector(builder, entries) if entries else 0
