"""The Datasink for rows."""

import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
from ray.data.block import BlockAccessor

from .. import Error
from .._paths import Path
from ._columns import (
    Batch,
    Labels,
    from_block,
    is_widened,
    name_of,
    narrow_columns,
    with_labels,
    with_metadata,
)
from ._parts import partitions, tensors_of, to_stream, with_tensors
from ._plan import options_of_group
from ._sink import TABLES, Staged, TensorDatasink

#: The options by which a block becomes tensors.
FOR_COLUMNS = ["select", "skip_unsupported", "drop_nulls", "fill_null", "ignore_extensions"]


def take(options: dict[str, Any], names: list[str]) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}


def unlike_types(fields: list[pa.Field]) -> dict[str, tuple[pa.DataType, pa.DataType]]:
    """The columns that have several types, which no reader could join, with two of those."""
    first: dict[str, pa.DataType] = {}
    short = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}
    pairs = {}
    for field in fields:
        own = next((small for large, small in short.items() if field.type == large), field.type)
        if first.setdefault(field.name, own) != own:
            pairs[field.name] = first[field.name], own
    return pairs


class UnlikeParts(Exception):
    """The tasks have written these columns in unlike ways, so the job must run again.

    Of those in `wide`, only some parts fit the dtype that was read. Of those in `as_lists`, only
    some parts are tensors.
    """

    def __init__(self, wide: set[str], as_lists: set[str]) -> None:
        super().__init__(wide, as_lists)
        self.wide, self.as_lists = wide, as_lists


class Part(NamedTuple):
    """What a task has written."""

    staged: Staged
    #: The columns that have got back the dtype that they were read with.
    narrow: set[str]
    #: The dtype and the axis names of each column.
    columns: dict[str, tuple[str, tuple[str | None, ...]]]
    #: The columns of lists that are no tensors in some of its blocks.
    lists: frozenset[str] = frozenset()
    #: The columns that are tensors of several axes in some of its blocks.
    shaped: frozenset[str] = frozenset()
    #: The columns of the table that it wrote.
    fields: tuple[pa.Field, ...] = ()


class RowDatasink(TensorDatasink):
    """Each task writes its rows as a table, or as one tensor for each column.

    Those in `wide` keep Ray's dtype, and those in `as_lists` are written as plain lists.
    """

    def __init__(
        self,
        directory: Path,
        format: str,
        labels: Labels,
        wide: set[str],
        as_lists: set[str],
        partition_by: Sequence[str] | None,
        **options: Any,
    ) -> None:
        self._columns, self._wide, self._as_lists = labels.columns, wide, as_lists
        self._found_partitions = labels.partitions
        self._partition_by = [partition_by] if isinstance(partition_by, str) else partition_by
        if partition_by and format.strip().lower() not in TABLES:
            raise Error(f"only a table has partitions, and {format} is none")
        self._reading = take(options, FOR_COLUMNS) | options_of_group("Limits", options)
        super().__init__(directory, format, **with_metadata(options, labels))

    def write(self, blocks: Iterable[Any], ctx: Any) -> Any:
        with_rows = (block for block in map(BlockAccessor.for_block, blocks) if block.num_rows())
        if self._format in TABLES:
            return self._write_table([one.to_arrow() for one in with_rows], f"{ctx.task_idx:06}")
        rest = (from_block(one.to_arrow(), self._columns, self._reading) for one in with_rows)
        job, narrow, tensors = self._job(), set(), []
        if first := next(rest, None):
            batches: Iterable[Batch] = itertools.chain([first], rest)
            if any(is_widened(was) for _, was in first):
                # A column has one dtype, so all its rows are tried before any is written.
                batches = list(batches)
                narrow = narrow_columns(batches, but=self._wide)
            with self._writer(job, f"{ctx.task_idx:06}") as writer:
                for batch in batches:
                    tensors = [with_labels(tensor, was) for tensor, was in batch]
                    writer.append(tensors)
        columns = {name_of(one): (one.dtype, tuple(one.dim_names)) for one in tensors}
        return Part(job.staged(), narrow, columns)

    def _write_table(self, blocks: list[pa.Table], part: str) -> Part:
        batches = [tensors_of(block, self._columns) for block in blocks]
        narrow = narrow_columns(batches, but=self._wide)
        tensors = [[with_labels(tensor, was) for tensor, was in batch] for batch in batches]
        columns = {name_of(t): (t.dtype, tuple(t.dim_names)) for own in tensors for t in own}
        shaped = frozenset(name for name, (_, axes) in columns.items() if len(axes) > 1)
        lists = frozenset(
            field.name
            for block, own in zip(blocks, tensors, strict=True)
            for field in block.schema
            if pa.types.is_nested(field.type) and field.name not in map(name_of, own)
        )
        shapes = {(name_of(one), one.shape[1:]) for own in tensors for one in own}
        lists |= {name for name, count in Counter(name for name, _ in shapes).items() if count > 1}
        job, fields = self._job(), ()
        # A column that is both makes the job run again, so writing it now would be in vain.
        if blocks and not (lists & shaped) - self._as_lists:
            tables = [
                with_tensors(*both, self._as_lists) for both in zip(blocks, tensors, strict=True)
            ]
            table = pa.concat_tables(tables, promote_options="permissive")
            fields, options = tuple(table.schema), self._reading | self._options
            for folder, rows in partitions(table, self._partition_keys(table)):
                job.write_table(folder + self._name(part), to_stream(rows), **options)
        return Part(job.staged(), narrow, columns, lists, shaped, fields)

    def _partition_keys(self, table: pa.Table) -> Sequence[str]:
        """By default those that were read, unless the files might be left with no column."""
        if self._partition_by is not None:
            return self._partition_by
        keys = [key for key in self._found_partitions if key in table.column_names]
        return keys if len(keys) < table.num_columns and "select" not in self._reading else []

    def on_write_complete(self, write_result: Any) -> None:
        """Commits the parts, if a reader could join them as one table."""
        parts: list[Part] = write_result.write_returns
        dtypes, axes = defaultdict(set), defaultdict(set)
        for part in parts:
            for name, (dtype, dim_names) in part.columns.items():
                dtypes[name].add(dtype)
                axes[name].add(dim_names if any(dim_names) else ())
        if unlike := {name for part in parts for name in part.narrow if len(dtypes[name]) > 1}:
            raise UnlikeParts(unlike, set())
        lists = {name for part in parts for name in part.lists} - self._as_lists
        types = unlike_types([field for part in parts for field in part.fields])
        lists |= types.keys() - self._as_lists
        if unlike := lists & {name for part in parts for name in part.shaped}:
            raise UnlikeParts(set(), unlike)
        for name, (first, other) in types.items():
            message = f"the rows of {name!r} have the types {first} and {other}"
            raise Error(f'{message}; map with batch_format="pyarrow", which keeps types')
        for name in axes:
            if len(axes[name]) > 1 and not self._options.get("drop_dim_names"):
                message = f"the rows of {name!r} differ in their axis names"
                raise Error(f"{message}; pass drop_dim_names=True", "WouldLoseData", message)
        staged = [part.staged for part in parts]
        super().on_write_complete(dataclasses.replace(write_result, write_returns=staged))
