"""Tensors as the columns of Ray's blocks, and what those have no place for.

Ray keeps the metadata of an Arrow field until a block is mapped, and a Dataset's context unless it
is the second of a union or a join. So the labels travel in both.
"""

import json
import warnings
from collections import defaultdict
from typing import Any, NamedTuple

import pyarrow as pa
from ray.data.extensions import ArrowTensorArray

from .. import Error, File, Notice, Tensor, from_arrow, to_arrow
from ._dtypes import AS_FLOAT_PAIRS, AS_THEY_ARE, narrowed, widened
from ._plan import Input

#: The key of the labels in both places. The library passes over such a reserved key.
LABELS = "tensorwire:ray"
MEDIA = {"image", "audio", "video"}


class Column(NamedTuple):
    """The tensor that a column was read from."""

    #: None if the inputs differ in it.
    dtype: str | None
    dim_names: list[str | None]
    metadata: dict[str, str]
    #: The `kind_of` its values in Ray. A column that has another one is no longer this tensor.
    kind: str


class Labels(NamedTuple):
    columns: dict[str, Column]
    #: The metadata of the files.
    metadata: dict[str, str]
    #: The columns that were in the names of folders.
    partitions: tuple[str, ...] = ()


Batch = list[tuple[Tensor, Column | None]]


def name_of(tensor: Tensor) -> str:
    return tensor.name or "tensor"


def kind_of(tensor: Tensor) -> str:
    """Its sort of elements and the shape of a row. Ray itself may change a number's width."""
    dtype, row_shape = tensor.dtype, tensor.shape[1:]
    if dtype in AS_FLOAT_PAIRS:
        return f"float {(*row_shape, 2)}"
    if dtype.startswith(("f", "bf")):
        return f"float {row_shape}"
    if dtype[-1].isdigit():
        return f"integer {row_shape}"
    return f"{'binary' if dtype in MEDIA else dtype} {row_shape}"


def metadata_of(input: Input, options: dict[str, Any]) -> dict[str, str]:
    """The metadata of the file itself. For a table in parts, that is the first part's."""
    return File(input.parts[0][0] if input.parts else input.path, **options).metadata


def with_metadata(options: dict[str, Any], labels: Labels) -> dict[str, Any]:
    """The options for writing, with the metadata of the files that were read."""
    return options | {"metadata": labels.metadata | dict(options.get("metadata") or {})}


def labels_of(tensors: list[Tensor], metadata: dict[str, str]) -> Labels:
    """The labels of one input. A column keeps only the metadata that its file doesn't have."""
    columns = {}
    for tensor in tensors:
        own = dict(tensor.metadata.items() - metadata.items())
        columns[name_of(tensor)] = Column(tensor.dtype, tensor.dim_names, own, kind_of(tensor))
    return Labels(columns, metadata)


def merged(first: Labels, other: Labels, path: str) -> Labels:
    """What holds for the rows of two inputs that have the same columns, by the rules of a join."""
    columns = {}
    for name, a in first.columns.items():
        if (b := other.columns.get(name)) is None:
            continue
        if a.dim_names != b.dim_names and any(a.dim_names + b.dim_names):
            raise Error(f"{path}: {name!r} has the axes {b.dim_names}, and before it {a.dim_names}")
        dtype = a.dtype if a.dtype == b.dtype else None
        columns[name] = a._replace(dtype=dtype, metadata=common(a.metadata, b.metadata))
    partitions = first.partitions if first.partitions == other.partitions else ()
    return Labels(columns, common(first.metadata, other.metadata), partitions)


def common(a: dict[str, str], b: dict[str, str]) -> dict[str, str]:
    if keys := sorted({key for key, _ in a.items() ^ b.items()}):
        warnings.warn(f"metadata in which the inputs differ is left out: {keys}", Notice, 2)
    return dict(a.items() & b.items())


def to_block(tensors: dict[str, Tensor], columns: dict[str, Column]) -> pa.Table:
    arrays = {name: to_array(widened(tensors[name])) for name in columns}
    fields = [
        pa.field(name, arrays[name].type, metadata={LABELS: json.dumps(column)})
        for name, column in columns.items()
    ]
    return pa.table(list(arrays.values()), schema=pa.schema(fields))


def table_to_block(table: pa.Table, columns: dict[str, Column]) -> pa.Table:
    """Its tensors become Ray's. Plain columns, and those that are no tensors, stay as they are."""
    fields, arrays = [], []
    for field, array in zip(table.schema, table.columns, strict=True):
        column = columns.get(field.name)
        tensor = as_tensor(table, field) if column else None
        if tensor is None and is_widened(column):
            # Its bytes would pass for its values, so the library says why it is no tensor.
            from_arrow(table.select([field.name]).replace_schema_metadata())
        if tensor is not None and column and kind_of(tensor) == column.kind:
            if is_widened(column) or is_of_arrays(tensor):
                array = to_array(widened(tensor))
            field = pa.field(field.name, array.type)
        labels = {LABELS: json.dumps(column)} if column else {}
        fields.append(field.with_metadata((field.metadata or {}) | labels))
        arrays.append(array)
    return pa.table(arrays, schema=pa.schema(fields))


def as_tensor(table: pa.Table, field: pa.Field, **options: Any) -> Tensor | None:
    """None for a column that has a null, or rows of several shapes, or that holds no tensors."""
    if pa.types.is_struct(field.type) or pa.types.is_dictionary(field.type):
        return None
    try:
        tensors = from_arrow(table.select([field.name]).replace_schema_metadata(), **options)
    except Error as error:
        if error.kind != "Unsupported":
            raise
        return None
    is_ragged = pa.types.is_struct(getattr(field.type, "storage_type", field.type))
    return tensors[0] if len(tensors) == 1 and not is_ragged else None


def is_of_arrays(tensor: Tensor) -> bool:
    """Whether Ray holds each of its rows as an array."""
    return len(tensor.shape) > 1 and tensor.dtype in AS_THEY_ARE and 0 not in tensor.shape


def to_array(tensor: Tensor) -> Any:
    if is_of_arrays(tensor):
        return ArrowTensorArray.from_numpy(tensor.numpy())
    return pa.table(to_arrow(tensor, rows="first-axis", columns="list")).column(0)


def is_widened(column: Column | None) -> bool:
    """Whether Ray holds the column in another dtype than it was read with, as bf16 in f32."""
    return column is not None and column.dtype not in {None, "string", "binary", *AS_THEY_ARE}


def from_block(block: pa.Table, columns: dict[str, Column], options: dict[str, Any]) -> Batch:
    """Each column's tensor, with what it was read from if it still is that."""
    try:
        tensors = from_arrow(block, **options)
    except Error as error:
        if "ragged=" in str(error).removeprefix(error.reason):
            raise Error(f"{error.reason}; pad the rows to one length", error.kind) from None
        raise
    return with_columns(list(tensors), block, columns)


def labels_in(block: pa.Table, columns: dict[str, Column]) -> dict[str, Column]:
    marked = (field for field in block.schema if LABELS.encode() in (field.metadata or {}))
    return columns | {f.name: Column(*json.loads(f.metadata[LABELS.encode()])) for f in marked}


def with_columns(tensors: list[Tensor], block: pa.Table, columns: dict[str, Column]) -> Batch:
    columns = labels_in(block, columns)
    found = [(tensor, columns.get(name_of(tensor))) for tensor in tensors]
    return [(one, was if was and was.kind == kind_of(one) else None) for one, was in found]


def narrow_columns(batches: list[Batch], but: set[str]) -> set[str]:
    """Gives widened columns back their dtypes, where those hold all rows. Returns their names."""
    places = defaultdict(list)
    for batch in batches:
        for position, (tensor, _) in enumerate(batch):
            places[name_of(tensor)].append((batch, position))
    names = set()
    for name in places.keys() - but:
        parts = [in_original_dtype(*batch[position]) for batch, position in places[name]]
        narrow = [part for part in parts if part is not None]
        if len(narrow) == len(parts) and len({part.dtype for part in narrow}) == 1:
            names.add(name)
            for (batch, position), part in zip(places[name], narrow, strict=True):
                batch[position] = part, batch[position][1]
    return names


def in_original_dtype(tensor: Tensor, column: Column | None) -> Tensor | None:
    """None unless the column was widened, and that dtype still holds its values."""
    if not (column and column.dtype and is_widened(column)):
        return None
    back = (as_media if column.dtype in MEDIA else narrowed)(tensor, column.dtype)
    return None if back is None else Tensor(back, name=tensor.name, metadata=tensor.metadata)


def with_labels(tensor: Tensor, column: Column | None) -> Tensor:
    if column is None:
        return tensor
    # Complex numbers that stay pairs have one more axis.
    names = column.dim_names + [None] * (len(tensor.shape) - len(column.dim_names))
    metadata = column.metadata | tensor.metadata
    return Tensor(tensor, dim_names=names if any(names) else None, metadata=metadata)


def as_media(binary: Tensor, dtype: str) -> Tensor | None:
    """Ray has media as Arrow stores it: the bytes of a tag and a payload."""
    table = pa.table(to_arrow(binary, rows="first-axis", columns="list"))
    field = table.field(0).with_metadata({"tensorwire:dtype": dtype})
    try:
        return from_arrow(pa.table(table.columns, schema=pa.schema([field])))[0]
    except Error:
        return None
