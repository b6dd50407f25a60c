"""The Datasink. Tasks stage their files, and the driver commits those of each task's last try."""

import itertools
import uuid
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from ray.data import Datasink
from ray.data.block import BlockAccessor

from .. import Writer, formats
from .._native import Job
from .._paths import Path
from ._plan import for_any_worker
from ._rows import to_tensor

ONE_TENSOR_A_FILE = {"npy", "onnx", "fvecs", "ivecs", "bvecs", "raw", "png"}
TABLES = {"arrow-file", "arrow-stream", "parquet"}

Mode = Literal["error", "overwrite", "append"]
#: Each file's name, and the ticket for its commit.
Staged = list[tuple[str, str]]


def rows_of(blocks: Iterable[Any]) -> Iterator[dict[str, Any]]:
    for block in blocks:
        yield from BlockAccessor.for_block(block).iter_rows(public_row_format=True)


class StagingWriter(Writer):
    def __init__(self, job: Job, name: str, **options: Any) -> None:
        self._writer = job.writer(name, **options)


class TensorDatasink(Datasink[Staged]):
    """Writes `part-JOB-TASK.EXTENSION`. No file is in the directory before all tasks are done."""

    def __init__(
        self, directory: Path, format: str, *, mode: Mode = "error", **options: Any
    ) -> None:
        self._directory, self._id = for_any_worker(directory), uuid.uuid4().hex[:8]
        self._format, self._options, self._mode = format.strip().lower(), options, mode
        self._job().check()
        self._extension = next(iter(formats()[self._format]), self._format)

    def _job(self) -> Job:
        return Job(self._directory, self._id, self._format, self._mode, **self._options)

    def _name(self, part: str) -> str:
        return f"part-{self._id}-{part}.{self._extension}"

    def _writer(self, job: Job, part: str, **defaults: Any) -> Writer:
        return StagingWriter(job, self._name(part), **(defaults | self._options))

    def write(self, blocks: Iterable[Any], ctx: Any) -> Staged:
        job, tensors = self._job(), map(to_tensor, rows_of(blocks))
        if self._format in ONE_TENSOR_A_FILE:
            for number, tensor in enumerate(tensors):
                with self._writer(job, f"{ctx.task_idx:06}-{number:06}") as writer:
                    writer._writer.write(tensor, keep=True)
        elif first := list(itertools.islice(tensors, 2)):
            has_names = len({tensor.name for tensor in first}) == len(first)
            # With their first axis as the rows, the parts would be read as one table.
            defaults = {"rows": "one"} if self._format in TABLES and has_names else {}
            with self._writer(job, f"{ctx.task_idx:06}", **defaults) as writer:
                writer.write(itertools.chain(first, tensors))
        return job.staged()

    def on_write_complete(self, write_result: Any) -> None:
        job, staged = self._job(), itertools.chain.from_iterable(write_result.write_returns)
        try:
            job.commit(list(staged), self._options.get("max_shard_size") is not None)
        finally:
            job.clean_up()

    def on_write_failed(self, error: Exception) -> None:
        self._job().clean_up()
