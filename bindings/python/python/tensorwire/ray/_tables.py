"""Arrays and tables as a Dataset whose rows are their first axis."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
from ray.data import Datasource, ReadTask
from ray.data.block import BlockMetadata

from .. import Error, Tensor
from .._native import describe, load_all, table_rows, table_stream
from .._paths import Path
from ._columns import (
    Column,
    Labels,
    as_tensor,
    labels_of,
    merged,
    metadata_of,
    name_of,
    table_to_block,
    to_block,
)
from ._dtypes import AS_THEY_ARE
from ._plan import Input, planned_inputs, task_bytes

BYTES_A_STRING = 64
SAMPLE_BYTES = 1 << 20


class Table(NamedTuple):
    input: Input
    #: Each column's name, dtype and shape of a row.
    columns: dict[str, tuple[str, tuple[int, ...]]]
    #: None for some of a folder's parts, whose rows are only counted by the task that reads them.
    rows: int | None
    nbytes: int


class RowDatasource(Datasource):
    """The tensors of each input are the columns, and a large input is split over tasks."""

    def __init__(self, paths: Sequence[Path], **options: Any) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._options = options
        self._tables: list[Table] = []
        self.labels = Labels({}, {})
        first: tuple[str, list[str]] | None = None
        for input, tensors in planned_inputs(paths, options, keeps_tables=True):
            path = input.name
            names, lengths = sorted(map(name_of, tensors)), {one.shape[:1] for one in tensors}
            is_table = len(lengths) == 1 and () not in lengths and len(set(names)) == len(names)
            if input.rows is None and not is_table:
                raise Error(f"{path}: its tensors are no columns of one length; use read_tensors")
            first = first or (path, names)
            if names != first[1]:
                raise Error(f"{path} has the columns {names}, and {first[0]} has {first[1]}")
            whole = tensors if input.rows is None else without_gaps(input, tensors, options)
            labels = labels_of(whole, metadata_of(input, options))
            labels = labels._replace(partitions=input.partitions)
            self.labels = merged(self.labels, labels, path) if self._tables else labels
            rows = len(tensors[0]) if input.rows is None else input.rows
            nbytes = max(sum(one.nbytes or len(one) * BYTES_A_STRING for one in tensors), rows)
            self._tables.append(Table(input, columns_of(tensors), rows, nbytes))

    def estimate_inmemory_data_size(self) -> int:
        return sum(table.nbytes for table in self._tables)

    def get_read_tasks(self, parallelism: int, *args: Any, **kwargs: Any) -> list[ReadTask]:
        share, tasks = task_bytes(self.estimate_inmemory_data_size(), parallelism), []
        for whole in self._tables:
            for table in by_parts(whole, share):
                count = min(-(-table.nbytes // share), whole.rows or 0)
                tasks += [self._task(table, number, count) for number in range(count)]
        return tasks

    def _task(self, table: Table, number: int, count: int) -> ReadTask:
        is_counted = table.rows is not None and not self._options.get("drop_nulls")
        rows = piece(table.rows or 0, number, count) if is_counted else None
        metadata = BlockMetadata(
            num_rows=None if rows is None else rows.stop - rows.start,
            size_bytes=table.nbytes // count,
            input_files=(table.input.name,),
            exec_stats=None,
        )
        read = partial(read_block, table, number, count, self.labels.columns, self._options)
        return ReadTask(read, metadata)


def without_gaps(input: Input, tensors: list[Tensor], options: dict[str, Any]) -> list[Tensor]:
    """Leaves out the lists whose first rows have a null or differ in length. They stay lists."""
    lists = [
        one
        for one in tensors
        if len(one.shape) > 1 and one.dtype in {"string", "binary", *AS_THEY_ARE}
    ]
    if not (lists and input.rows):
        return tensors
    row_bytes = sum(tensor.nbytes or 0 for tensor in tensors) // input.rows + BYTES_A_STRING
    rows = min(input.rows, SAMPLE_BYTES // row_bytes + 2)
    first = pa.ipc.open_stream(table_stream(input.source, 0, rows, **options)).read_all()
    names = {name_of(tensor) for tensor in lists} & set(first.column_names)
    gapped = {name for name in names if as_tensor(first, first.schema.field(name)) is None}
    return [tensor for tensor in tensors if name_of(tensor) not in gapped]


def by_parts(table: Table, share: int) -> Iterator[Table]:
    """A folder as runs of parts, so that a task reads no footers but its own."""
    parts = table.input.parts
    if not parts:
        yield table
        return
    scale = table.nbytes / max(sum(size for _, size in parts), 1)
    starts = itertools.accumulate((size * scale for _, size in parts), initial=0.0)
    for _, group in itertools.groupby(zip(starts, parts, strict=False), lambda p: p[0] // share):
        own = [part for _, part in group]
        nbytes = int(sum(size for _, size in own) * scale) + 1
        yield Table(table.input.with_parts(own), table.columns, None, nbytes)


def piece(rows: int, number: int, count: int) -> slice:
    return slice(rows * number // count, rows * (number + 1) // count)


def columns_of(tensors: list[Tensor]) -> dict[str, tuple[str, tuple[int, ...]]]:
    return {name_of(tensor): (tensor.dtype, tensor.shape[1:]) for tensor in tensors}


def read_block(
    table: Table, number: int, count: int, columns: dict[str, Column], options: dict[str, Any]
) -> Iterator[pa.Table]:
    """Cuts the rows into `count` equal pieces, and reads the one with this number."""
    if table.input.rows is not None:
        if (own := rows_of_table(table.input, number, count, options)).num_rows:
            yield table_to_block(own, columns)
        return
    tensors = opened(table, options)
    rows = piece(len(tensors[0]), number, count)
    if rows.start == rows.stop:
        return
    if columns_of(tensors) != table.columns:
        part = describe(table.input.parts[0][0])
        raise Error(f"{part} has the columns {columns_of(tensors)}, and its table {table.columns}")
    loaded = {name_of(one): one for one in load_all([tensor[rows] for tensor in tensors])}
    yield to_block(loaded, columns)


def rows_of_table(input: Input, number: int, count: int, options: dict[str, Any]) -> pa.Table:
    if (all_rows := table_rows(input.source, **options)) is None:
        raise Error(f"{input.name} is no longer a table")
    rows = piece(all_rows, number, count)
    if rows.start == rows.stop:
        return pa.table({})
    own = pa.ipc.open_stream(table_stream(input.source, rows.start, rows.stop, **options))
    if input.parts and any(map(pa.types.is_null, own.schema.types)):
        # Parts that have only nulls in a column take its type from the whole table.
        whole, _ = next(planned_inputs([input.path], options, keeps_tables=True))
        source = input._replace(parts=input.parts + whole.parts).source
        own = pa.ipc.open_stream(table_stream(source, rows.start, rows.stop, **options))
    return own.read_all()


def opened(table: Table, options: dict[str, Any]) -> list[Tensor]:
    """Parts that have only nulls in a column, or no rows, take their types from the whole table."""
    if not table.input.parts:
        return list(table.input.tensors(options))
    with suppress(Error):
        if columns_of(tensors := list(table.input.tensors(options))) == table.columns:
            return tensors
    whole, [first, *_] = next(planned_inputs([table.input.path], options))
    before_whole = table.input._replace(parts=table.input.parts + whole.parts)
    return [tensor[: len(tensor) - len(first)] for tensor in before_whole.tensors(options)]
