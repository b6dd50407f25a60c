"""The Datasink for rows."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterable
from os import PathLike
from typing import Any, NamedTuple

from ray.data.block import BlockAccessor

from .. import Error
from .._native import described_options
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
from ._sink import Staged, TensorDatasink

#: The options by which a block becomes tensors.
FOR_COLUMNS = ["select", "skip_unsupported", "drop_nulls", "fill_null", "ignore_extensions"]
LIMITS = [name for name, group, _ in described_options() if group == "Limits"]


def take(options: dict[str, Any], names: list[str]) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}


class UnlikeParts(Exception):
    """The first dtype of these columns holds the values of only some tasks. Nothing is written."""

    def __init__(self, names: set[str]) -> None:
        super().__init__(names)
        self.names = names


class Part(NamedTuple):
    """What a task has written."""

    staged: Staged
    #: The columns that have their first dtype again.
    narrow: set[str]
    #: The dtype and the axis names of each column.
    columns: dict[str, tuple[str, tuple[str | None, ...]]]


class RowDatasink(TensorDatasink):
    """Each task writes its rows as one tensor for each column. Those in `wide` keep Ray's dtype."""

    def __init__(
        self,
        directory: str | PathLike[str],
        format: str,
        labels: Labels,
        wide: set[str],
        **options: Any,
    ) -> None:
        self._columns, self._wide = labels.columns, wide
        limits = {name: value for name, value in options.items() if name in LIMITS}
        self._reading = take(options, FOR_COLUMNS) | limits
        super().__init__(directory, format, **with_metadata(options, labels))

    def write(self, blocks: Iterable[Any], ctx: Any) -> Any:
        with_rows = (block for block in map(BlockAccessor.for_block, blocks) if block.num_rows())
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

    def on_write_complete(self, write_result: Any) -> None:
        """The parts must be one table."""
        parts: list[Part] = write_result.write_returns
        dtypes, axes = defaultdict(set), defaultdict(set)
        for part in parts:
            for name, (dtype, dim_names) in part.columns.items():
                dtypes[name].add(dtype)
                axes[name].add(dim_names if any(dim_names) else ())
        if unlike := {name for part in parts for name in part.narrow if len(dtypes[name]) > 1}:
            raise UnlikeParts(unlike)
        for name in axes:
            if len(axes[name]) > 1 and not self._options.get("drop_dim_names"):
                message = f"the rows of {name!r} differ in their axis names"
                raise Error(f"{message}; pass drop_dim_names=True", "WouldLoseData", message)
        staged = [part.staged for part in parts]
        super().on_write_complete(dataclasses.replace(write_result, write_returns=staged))
