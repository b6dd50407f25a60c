"""The Datasource. It plans from headers, and splits a large file by its tensors."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from ray.data import Datasource, ReadTask
from ray.data.block import BlockMetadata
from ray.data.extensions import ArrowTensorArray

from .. import Tensor
from .. import open as open_file
from .._native import Reader, inputs
from ._rows import array_kind, to_row

MAX_TASK_BYTES = 128 << 20
BYTES_A_ROW = 256


class Planned(NamedTuple):
    path: str
    position: int
    nbytes: int


def tensors_of(path: str, options: dict[str, Any]) -> Iterator[Tensor]:
    """The tensors of one input among several, in which a selector need find nothing."""
    return iter(Reader(path, **options).next_tensor, None)


def planned_inputs(
    paths: Sequence[str | PathLike[str]], options: dict[str, Any]
) -> Iterator[tuple[str, list[Tensor]]]:
    """Each input that has selected tensors, by a path that every worker can open."""
    if any(options.get(name) is not None for name in ["select", "match", "exclude"]):
        # This fails if a selector finds nothing in any of them.
        deque(open_file(paths, **options), maxlen=0)
    for path in (str(path.absolute()) for path in inputs(paths, **options)):
        if tensors := list(tensors_of(path, options)):
            yield path, tensors


class TensorDatasource(Datasource):
    """The tensors of files and folders, a row each."""

    def __init__(self, paths: Sequence[str | PathLike[str]], **options: Any) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._options = options
        self._planned: list[Planned] = []
        kinds = set()
        for path, tensors in planned_inputs(paths, options):
            for position, tensor in enumerate(tensors):
                nbytes = BYTES_A_ROW + (tensor.nbytes or 0)
                self._planned.append(Planned(path, position, nbytes))
                kinds.add(array_kind(tensor))
        self._as_arrays = len(kinds) == 1

    def estimate_inmemory_data_size(self) -> int:
        return sum(one.nbytes for one in self._planned)

    def get_read_tasks(self, parallelism: int, *args: Any, **kwargs: Any) -> list[ReadTask]:
        share = min(MAX_TASK_BYTES, self.estimate_inmemory_data_size() // max(parallelism, 1) + 1)
        starts = itertools.accumulate((one.nbytes for one in self._planned), initial=0)
        by_task = itertools.groupby(
            zip(starts, self._planned, strict=False), lambda p: p[0] // share
        )
        return [self._task([one for _, one in group]) for _, group in by_task]

    def _task(self, planned: list[Planned]) -> ReadTask:
        metadata = BlockMetadata(
            num_rows=len(planned),
            size_bytes=sum(one.nbytes for one in planned),
            input_files=tuple(sorted({one.path for one in planned})),
            exec_stats=None,
        )
        return ReadTask(partial(read_blocks, planned, self._options, self._as_arrays), metadata)


def read_blocks(
    planned: list[Planned], options: dict[str, Any], as_arrays: bool
) -> Iterator[pa.Table]:
    """Alike tensors that follow one another are a block."""
    rows = (to_row(tensor, path, as_array=as_arrays) for path, tensor in read(planned, options))
    for _, group in itertools.groupby(rows, lambda r: (r["tensor"].dtype, r["tensor"].shape)):
        alike = list(group)
        columns: dict[str, Any] = {key: [row[key] for row in alike] for key in alike[0]}
        yield pa.table(
            columns | {"tensor": ArrowTensorArray.from_numpy(np.stack(columns["tensor"]))}
        )


def read(planned: list[Planned], options: dict[str, Any]) -> Iterator[tuple[str, Tensor]]:
    # A file that is listed twice starts over at its first tensor.
    runs = itertools.groupby(enumerate(planned), lambda p: (p[1].path, p[1].position - p[0]))
    for (path, _), run in runs:
        positions = [one.position for _, one in run]
        tensors = list(itertools.islice(tensors_of(path, options), positions[0], positions[-1] + 1))
        if len(tensors) < len(positions):
            raise OSError(f"{path} has changed since the job was planned")
        yield from ((path, tensor.load()) for tensor in tensors)
