"""The Datasource. It plans from headers, and splits a large file by its tensors."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from ray.data import Datasource, ReadTask
from ray.data.block import BlockMetadata
from ray.data.extensions import ArrowTensorArray

from .. import Tensor
from .._native import load_all
from .._paths import Path
from ._columns import Labels, common, metadata_of
from ._plan import Input, planned_inputs, task_bytes
from ._rows import array_kind, to_row

BYTES_A_ROW = 256


class Planned(NamedTuple):
    input: Input
    position: int
    #: The tensor's name, if its input is a checkpoint from which it can be selected by that.
    name: str | None
    nbytes: int


class TensorDatasource(Datasource):
    """The tensors of files and folders, a row each."""

    def __init__(self, paths: Sequence[Path], **options: Any) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._options = options
        self._planned: list[Planned] = []
        kinds, metadata = set(), []
        selects = any(options.get(name) is not None for name in ["select", "match", "exclude"])
        for input, tensors in planned_inputs(paths, options):
            # The tensors of safetensors have their file's metadata as their own.
            metadata.append({} if input.format == "safetensors" else metadata_of(input, options))
            names = {tensor.name for tensor in tensors} - {None}
            by_name = input.format == "safetensors" and len(names) == len(tensors) and not selects
            for position, tensor in enumerate(tensors):
                name, nbytes = tensor.name if by_name else None, BYTES_A_ROW + (tensor.nbytes or 0)
                self._planned.append(Planned(input, position, name, nbytes))
                kinds.add(array_kind(tensor))
        self._as_arrays = len(kinds) == 1
        self.labels = Labels({}, reduce(common, metadata) if metadata else {})

    def estimate_inmemory_data_size(self) -> int:
        return sum(one.nbytes for one in self._planned)

    def get_read_tasks(self, parallelism: int, *args: Any, **kwargs: Any) -> list[ReadTask]:
        share = task_bytes(self.estimate_inmemory_data_size(), parallelism)
        starts = itertools.accumulate((one.nbytes for one in self._planned), initial=0)
        by_task = itertools.groupby(
            zip(starts, self._planned, strict=False), lambda p: p[0] // share
        )
        return [self._task([one for _, one in group]) for _, group in by_task]

    def _task(self, planned: list[Planned]) -> ReadTask:
        metadata = BlockMetadata(
            num_rows=len(planned),
            size_bytes=sum(one.nbytes for one in planned),
            input_files=tuple(sorted({one.input.name for one in planned})),
            exec_stats=None,
        )
        return ReadTask(partial(read_blocks, planned, self._options, self._as_arrays), metadata)


def read_blocks(
    planned: list[Planned], options: dict[str, Any], as_arrays: bool
) -> Iterator[pa.Table]:
    """Alike tensors that follow one another are a block."""
    tensors = load_all(list(opened(planned, options)))
    rows = (
        to_row(tensor, one.input.name, as_array=as_arrays)
        for one, tensor in zip(planned, tensors, strict=True)
    )
    for _, group in itertools.groupby(rows, lambda r: (r["tensor"].dtype, r["tensor"].shape)):
        alike = list(group)
        columns: dict[str, Any] = {key: [row[key] for row in alike] for key in alike[0]}
        arrays = columns["tensor"]
        stacked = np.stack(arrays) if len(arrays) > 1 else arrays[0][None]
        yield pa.table(columns | {"tensor": ArrowTensorArray.from_numpy(stacked)})


def opened(planned: list[Planned], options: dict[str, Any]) -> Iterator[Tensor]:
    # A file that is listed twice starts over at its first tensor.
    runs = itertools.groupby(enumerate(planned), lambda p: (p[1].input.path, p[1].position - p[0]))
    for _, pairs in runs:
        run = [one for _, one in pairs]
        first = run[0]
        if first.name is None:
            all_of_them = first.input.tensors(options)
            yield from itertools.islice(all_of_them, first.position, first.position + len(run))
        else:
            # Then only the shards that have these are opened.
            yield from first.input.tensors(options | {"select": [one.name for one in run]})
