"""Arrays and tables as a Dataset whose rows are their first axis."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from os import PathLike
from typing import Any, NamedTuple

import pyarrow as pa
from ray.data import Datasource, ReadTask
from ray.data.block import BlockAccessor, BlockMetadata
from ray.data.extensions import ArrowTensorArray

from .. import Error, Tensor, Writer, from_arrow, to_arrow
from ._rows import AS_THEY_ARE, widened
from ._sink import TensorDatasink
from ._source import MAX_TASK_BYTES, planned_inputs, tensors_of

BYTES_A_STRING = 64


class Table(NamedTuple):
    path: str
    rows: int
    nbytes: int


class RowDatasource(Datasource):
    """The tensors of each input are the columns, and a large input is split over tasks."""

    def __init__(self, paths: Sequence[str | PathLike[str]], **options: Any) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._options, self._tables = options, []
        first: tuple[str, list[str]] | None = None
        for path, tensors in planned_inputs(paths, options):
            names, lengths = sorted(map(name_of, tensors)), {one.shape[:1] for one in tensors}
            if len(lengths) != 1 or () in lengths or len(set(names)) < len(names):
                raise Error(f"{path}: its tensors are no columns of one length; use read_tensors")
            first = first or (path, names)
            if names != first[1]:
                raise Error(f"{path} has the columns {names}, and {first[0]} has {first[1]}")
            rows = len(tensors[0])
            nbytes = sum(one.nbytes or rows * BYTES_A_STRING for one in tensors)
            self._tables.append(Table(path, rows, nbytes))

    def estimate_inmemory_data_size(self) -> int:
        return sum(table.nbytes for table in self._tables)

    def get_read_tasks(self, parallelism: int, *args: Any, **kwargs: Any) -> list[ReadTask]:
        share = min(MAX_TASK_BYTES, self.estimate_inmemory_data_size() // max(parallelism, 1) + 1)
        tasks = []
        for path, rows, nbytes in self._tables:
            step = max(1, -(-rows * share // max(nbytes, 1)))
            for start in range(0, rows, step):
                count = min(step, rows - start)
                metadata = BlockMetadata(
                    num_rows=count,
                    size_bytes=nbytes * count // rows,
                    input_files=(path,),
                    exec_stats=None,
                )
                read = partial(read_block, path, slice(start, start + count), rows, self._options)
                tasks.append(ReadTask(read, metadata))
        return tasks


def name_of(tensor: Tensor) -> str:
    return tensor.name or "tensor"


def read_block(path: str, part: slice, rows: int, options: dict[str, Any]) -> Iterator[pa.Table]:
    tensors = list(tensors_of(path, options))
    if not tensors or any(len(tensor) != rows for tensor in tensors):
        raise OSError(f"{path} has changed since the job was planned")
    yield pa.table({name_of(tensor): column_of(tensor[part].load()) for tensor in tensors})


def column_of(tensor: Tensor) -> Any:
    if tensor._element[0] is not None and tensor.dtype not in AS_THEY_ARE:
        tensor = widened(tensor)
    if len(tensor.shape) > 1 and tensor.dtype in AS_THEY_ARE and 0 not in tensor.shape:
        return ArrowTensorArray.from_numpy(tensor.numpy())
    return pa.table(to_arrow(tensor, rows="first-axis", columns="list")).column(0)


class RowDatasink(TensorDatasink):
    """Each task writes its rows as one tensor for each column."""

    def write(self, blocks: Iterable[Any], ctx: Any) -> list[str]:
        stem, has_rows = f"part-{self._job}-{ctx.task_idx:06}", False
        path = self._staging / f"{stem}.{self._extension}"
        with Writer(path, self._format, **self._options) as writer:
            for block in map(BlockAccessor.for_block, blocks):
                if block.num_rows():
                    writer.append(from_arrow(block.to_arrow()))
                    has_rows = True
            if not has_rows:
                writer.abandon()
        return self._parts(stem) if has_rows else []
