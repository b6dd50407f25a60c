"""Blocks as the parts of a table, with the columns that are no tensors and with partitions."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote

import numpy as np
import pyarrow as pa

from .. import Error, Tensor, to_arrow
from ._columns import LABELS, Batch, Column, as_tensor, is_widened, labels_in, name_of, with_columns

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def tensors_of(block: pa.Table, columns: dict[str, Column]) -> Batch:
    """The columns that Ray holds as tensors, or that `read_rows` has changed or labelled."""
    columns = labels_in(block, columns)

    def is_tensor(field: pa.Field) -> bool:
        was = columns.get(field.name)
        is_rays = getattr(field.type, "extension_name", "").startswith("ray.data.arrow_tensor")
        return is_rays or bool(was and (is_widened(was) or any(was.dim_names) or was.metadata))

    tensors = (as_tensor(block, field) for field in block.schema if is_tensor(field))
    return with_columns([tensor for tensor in tensors if tensor is not None], block, columns)


def with_tensors(block: pa.Table, tensors: list[Tensor], as_lists: set[str]) -> pa.Table:
    """The block with these in the place of its columns of their names."""
    for tensor in tensors:
        name = name_of(tensor)
        style = {"columns": "list"} if name in as_lists else {}
        own = pa.table(to_arrow(tensor, rows="first-axis", **style))
        field = own.field(0).with_name(name).with_nullable(True)
        if name in as_lists:
            field = field.with_type(of_any_length(field.type))
        column = own.column(0).cast(field.type)
        block = block.set_column(block.schema.get_field_index(name), field, column)
    fields = [
        field.with_metadata(
            {k: v for k, v in (field.metadata or {}).items() if k != LABELS.encode()}
        )
        for field in block.schema
    ]
    return pa.table(block.columns, schema=pa.schema(fields))


def of_any_length(lists: pa.DataType) -> pa.DataType:
    is_list = pa.types.is_fixed_size_list(lists)
    return pa.list_(of_any_length(lists.value_type)) if is_list else lists


def partitions(table: pa.Table, keys: Sequence[str]) -> Iterator[tuple[str, pa.Table]]:
    """Each partition's folder, such as `day=3/`, and its rows without the columns of the keys."""
    if not keys:
        yield "", table
        return
    if lacking := set(keys) - set(table.column_names):
        raise Error(f"there is no column {lacking.pop()!r} to partition by")
    values = {str(at): table[key].cast(pa.string()) for at, key in enumerate(keys)}
    numbered = pa.table(values | {"row": np.arange(table.num_rows)})
    groups = numbered.group_by(list(values), use_threads=False).aggregate([("row", "list")])
    for group, rows in zip(
        groups.select(list(values)).to_pylist(), groups["row_list"], strict=True
    ):
        texts = (NULL_PARTITION if one is None else quote(one, safe="") for one in group.values())
        folders = (f"{quote(key, safe='')}={text}/" for key, text in zip(keys, texts, strict=True))
        own = table if len(groups) == 1 else table.take(rows.values)
        yield "".join(folders), own.drop_columns(list(keys))


def to_stream(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())
