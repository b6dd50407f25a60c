"""The Datasink. Tasks stage their files, and the driver commits those of each task's last try."""

import itertools
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from os import PathLike
from typing import Any, Literal, get_args

from ray.data import Datasink
from ray.data.block import BlockAccessor

from .. import Error, Writer, formats
from .._native import Job, describe, plan
from ._plan import for_any_worker
from ._rows import to_tensor

ONE_TENSOR_A_FILE = {"npy", "onnx", "fvecs", "ivecs", "bvecs", "raw"}
TABLES = {"arrow-file", "arrow-stream", "parquet"}
INDEX = "model.safetensors.index.json"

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
        self, directory: str | PathLike[str], format: str, *, mode: Mode = "error", **options: Any
    ) -> None:
        format = format.lower()
        if mode not in get_args(Mode):
            raise Error(f"unknown mode {mode!r}; there are {', '.join(get_args(Mode))}")
        if format not in formats():
            raise Error(f"unknown format {format!r}; there are {', '.join(formats())}")
        self._directory, self._id = for_any_worker(directory), uuid.uuid4().hex[:8]
        self._format, self._options, self._mode = format, options, mode
        self._extension = next(iter(formats()[format]), format)
        if mode == "error" and (earlier := self._earlier_files()):
            path = describe(os.path.join(self._directory, earlier[0]))
            raise Error(f'{path} exists; pass mode="overwrite" or mode="append"')

    def _job(self) -> Job:
        return Job(self._directory, self._id, **self._options)

    def _writer(self, job: Job, part: str, **defaults: Any) -> Writer:
        name = f"part-{self._id}-{part}.{self._extension}"
        return StagingWriter(job, name, **(defaults | self._options | {"format": self._format}))

    def _earlier_files(self) -> list[str]:
        """The files that a reader would take together with this job's."""
        known = {one for each in formats().values() for one in each} - {"json", "jsonl"}
        endings = tuple(f".{one}" for one in (*known, self._extension, "safetensors.index.json"))
        names = (name for name in self._job().files() if not name.startswith((".", "_")))
        return [name for name in names if name.startswith("part-") or name.endswith(endings)]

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
        job, earlier = self._job(), self._earlier_files()
        staged = itertools.chain.from_iterable(write_result.write_returns)
        # A task's own index would hide the other tasks' files.
        files = [(name, ticket) for name, ticket in staged if not name.endswith(".index.json")]
        try:
            job.commit(files)
        except Exception:
            job.remove_files([name for name, _ in files])
            job.clean_up()
            raise
        stale, kept = (earlier, []) if self._mode == "overwrite" else ([], earlier)
        if INDEX in kept or self._options.get("max_shard_size") is not None:
            index = self._index([*kept, *(name for name, _ in files)])
            stale = [name for name in stale if name != INDEX] + ([] if index else [INDEX])
            if index:
                job.stage(INDEX, index)
                job.commit(job.staged())
        job.remove_files(stale)
        job.clean_up()

    def _index(self, names: list[str]) -> str | None:
        """What makes one checkpoint of the files, if each tensor has a name of its own."""
        paths = [os.path.join(self._directory, one) for one in names if one.endswith("safetensors")]
        parts, _ = plan(paths, anonymous=self._options.get("anonymous"))
        listed = [(one, os.path.basename(path)) for path, _, _, tensors in parts for one in tensors]
        files = {tensor.name: name for tensor, name in listed}
        if None in files or len(files) < len(listed):
            return None
        total = sum(tensor.nbytes or 0 for tensor, _ in listed)
        return json.dumps({"metadata": {"total_size": total}, "weight_map": files}, indent=2)

    def on_write_failed(self, error: Exception) -> None:
        self._job().clean_up()
