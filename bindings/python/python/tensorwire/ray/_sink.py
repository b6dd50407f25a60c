"""The Datasink. A task's files have fixed names and appear whole, so it can be tried again."""

import itertools
import json
import shutil
import uuid
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args

from ray.data import Datasink
from ray.data.block import BlockAccessor

from .. import Error, Writer, formats, save
from .. import open as open_file
from ._rows import to_tensor

ONE_TENSOR_A_FILE = {"npy", "onnx"}
TABLES = {"arrow-file", "arrow-stream", "parquet"}
INDEX = "model.safetensors.index.json"

Mode = Literal["error", "overwrite", "append"]


def rows_of(blocks: Iterable[Any]) -> Iterator[dict[str, Any]]:
    for block in blocks:
        yield from BlockAccessor.for_block(block).iter_rows(public_row_format=True)


class TensorDatasink(Datasink[list[str]]):
    """Writes `part-JOB-TASK.EXTENSION`. No file is in the directory before all tasks are done."""

    def __init__(
        self, directory: str | PathLike[str], format: str, *, mode: Mode = "error", **options: Any
    ) -> None:
        format = format.lower()
        if mode not in get_args(Mode):
            raise Error(f"unknown mode {mode!r}; there are {', '.join(get_args(Mode))}")
        if format not in formats():
            raise Error(f"unknown format {format!r}; there are {', '.join(formats())}")
        self._directory, self._job = Path(directory).absolute(), uuid.uuid4().hex[:8]
        # Readers of a folder pass over a name that starts with an underscore.
        self._staging = self._directory / f"_unfinished-{self._job}"
        self._format, self._options = format, options
        self._extension = next(iter(formats()[format]), format)
        self._mode = mode
        if mode == "error" and (earlier := self._earlier_files()):
            raise Error(f'{earlier[0]} exists; pass mode="overwrite" or mode="append"')

    def _earlier_files(self) -> list[Path]:
        """The files that a reader would take together with this job's."""
        known = {one for each in formats().values() for one in each} - {"json", "jsonl"}
        endings = tuple(f".{one}" for one in (*known, self._extension, "safetensors.index.json"))
        return [
            path
            for path in sorted(self._directory.glob("[!._]*"))
            if path.is_file() and (path.name.startswith("part-") or path.name.endswith(endings))
        ]

    def on_write_start(self, *args: Any, **kwargs: Any) -> None:
        self._staging.mkdir(parents=True, exist_ok=True)

    def write(self, blocks: Iterable[Any], ctx: Any) -> list[str]:
        rows = rows_of(blocks)
        stem, names = f"part-{self._job}-{ctx.task_idx:06}", []
        if self._format in ONE_TENSOR_A_FILE:
            for number, row in enumerate(rows):
                names.append(f"{stem}-{number:06}.{self._extension}")
                save(self._staging / names[-1], to_tensor(row), self._format, **self._options)
            return names
        tensors, options = map(to_tensor, rows), self._options
        if not (first := list(itertools.islice(tensors, 2))):
            return []
        if self._format in TABLES and len({tensor.name for tensor in first}) == len(first):
            # With their first axis as the rows, the parts would be read as one table.
            options = {"rows": "one"} | options
        with Writer(self._staging / f"{stem}.{self._extension}", self._format, **options) as writer:
            writer.write(itertools.chain(first, tensors))
        return self._parts(stem)

    def _parts(self, stem: str) -> list[str]:
        """The files that a task has written. An index of its own would hide the other tasks'."""
        index = self._staging / f"{stem}.{self._extension}.index.json"
        if not index.exists():
            return [f"{stem}.{self._extension}"]
        shards = sorted(self._staging.glob(f"{stem}-*-of-*.{self._extension}"))
        names = [f"{stem}-{number:06}.{self._extension}" for number in range(len(shards))]
        for shard, name in zip(shards, names, strict=True):
            shard.replace(self._staging / name)
        index.unlink()
        return names

    def on_write_complete(self, write_result: Any) -> None:
        earlier = self._earlier_files() if self._mode == "overwrite" else []
        for names in write_result.write_returns:
            for name in names:
                (self._staging / name).replace(self._directory / name)
        had_index = (self._directory / INDEX).exists() and self._mode == "append"
        for path in earlier:
            path.unlink()
        if had_index or self._options.get("max_shard_size") is not None:
            self._write_index()
        shutil.rmtree(self._staging, ignore_errors=True)

    def _write_index(self) -> None:
        """Makes one checkpoint of all the parts, if each of their tensors has a name of its own."""
        parts = sorted(self._directory.glob("[!._]*.safetensors"))
        listed = [(one.name, part.name, one.nbytes) for part in parts for one in open_file(part)]
        files = {name: part for name, part, _ in listed}
        if None in files or len(files) < len(listed):
            (self._directory / INDEX).unlink(missing_ok=True)
            return
        total = sum(nbytes or 0 for *_, nbytes in listed)
        index = {"metadata": {"total_size": total}, "weight_map": files}
        (self._staging / INDEX).write_text(json.dumps(index, indent=2))
        (self._staging / INDEX).replace(self._directory / INDEX)

    def on_write_failed(self, error: Exception) -> None:
        shutil.rmtree(self._staging, ignore_errors=True)
