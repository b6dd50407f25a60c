"""The inputs of a job, which the driver lists by their headers and each task opens again."""

import os
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from typing import Any, NamedTuple

from .. import Tensor
from .._native import Reader, describe, plan

MAX_TASK_BYTES = 128 << 20


class Input(NamedTuple):
    """What a task needs to open an input as the driver saw it."""

    path: str
    format: str
    #: The files of a folder that is one table, each with its bytes.
    parts: list[tuple[str, int]]
    versions: dict[str, str]

    @property
    def name(self) -> str:
        """The path without a URL's secrets."""
        return describe(self.path)

    def with_parts(self, parts: list[tuple[str, int]]) -> "Input":
        return self._replace(parts=parts, versions=only(self.versions, (path for path, _ in parts)))

    def tensors(self, options: dict[str, Any]) -> Iterator[Tensor]:
        source = (self.path, [path for path, _ in self.parts], self.versions)
        return iter(Reader(source, **options).next_tensor, None)


def only(versions: dict[str, str], names: Iterable[str]) -> dict[str, str]:
    return {name: versions[name] for name in names if name in versions}


def for_any_worker(path: str | PathLike[str]) -> str:
    """A worker has another current folder. The library refuses a URL that has lost a slash."""
    text = os.fspath(path)
    return text if text.split("/")[0].endswith(":") else os.path.join(os.getcwd(), text)


def planned_inputs(
    paths: Sequence[str | PathLike[str]], options: dict[str, Any]
) -> Iterator[tuple[Input, list[Tensor]]]:
    """Each input that has selected tensors."""
    inputs, versions = plan([for_any_worker(path) for path in paths], **options)
    own = [only(versions, [path, *(part for part, _ in parts)]) for path, _, parts, _ in inputs]
    # What is left are the files that inputs name, such as shards.
    named = only(versions, versions.keys() - {name for files in own for name in files})
    for (path, format, parts, tensors), files in zip(inputs, own, strict=True):
        if tensors:
            yield Input(path, format, parts, files | named), tensors


def task_bytes(total: int, parallelism: int) -> int:
    return min(MAX_TASK_BYTES, total // max(parallelism, 1) + 1)
