"""The inputs of a job, which the driver lists by their headers and each task opens again."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from .. import Tensor
from .._native import Reader, describe, described_options, plan
from .._paths import Path

MAX_TASK_BYTES = 128 << 20


class Input(NamedTuple):
    """What a task needs to open an input as the driver saw it."""

    path: str
    format: str
    #: The files of a folder that is one table, each with its bytes.
    parts: list[tuple[str, int]]
    versions: dict[str, str]
    #: The rows that it stores, if it is a table whose other columns pass.
    rows: int | None = None

    @property
    def name(self) -> str:
        """The path without a URL's secrets."""
        return describe(self.path)

    def with_parts(self, parts: list[tuple[str, int]]) -> "Input":
        return self._replace(parts=parts, versions=only(self.versions, (path for path, _ in parts)))

    @property
    def source(self) -> tuple[str, list[str], dict[str, str]]:
        return self.path, [path for path, _ in self.parts], self.versions

    @property
    def partitions(self) -> tuple[str, ...]:
        """The columns that are in the names of its folders."""
        below = self.parts[0][0].removeprefix(self.path) if self.parts else ""
        folders = [unquote(name) for name in below.replace(os.sep, "/").split("/")[:-1]]
        return tuple(unquote(name.partition("=")[0]) for name in folders if name.find("=") > 0)

    def tensors(self, options: dict[str, Any]) -> Iterator[Tensor]:
        return iter(Reader(self.source, **options).next_tensor, None)


def only(versions: dict[str, str], names: Iterable[str]) -> dict[str, str]:
    return {name: versions[name] for name in names if name in versions}


def for_any_worker(path: Path) -> str:
    """An absolute path, since a worker has another current folder.

    A URL stays as it is, even one of which `pathlib` has dropped a slash: the library refuses that.
    """
    text = os.fspath(path)
    return text if text.split("/")[0].endswith(":") else os.path.join(os.getcwd(), text)


def planned_inputs(
    paths: Sequence[Path], options: dict[str, Any], keeps_tables: bool = False
) -> Iterator[tuple[Input, list[Tensor]]]:
    """Each input that has selected tensors, or is a table that is kept."""
    inputs, versions = plan([for_any_worker(path) for path in paths], keeps_tables, **options)
    own = [only(versions, [path, *(part for part, _ in parts)]) for path, _, parts, *_ in inputs]
    # What is left are the files that inputs name, such as shards.
    named = only(versions, versions.keys() - {name for files in own for name in files})
    for (path, format, parts, tensors, rows), files in zip(inputs, own, strict=True):
        if tensors or rows is not None:
            yield Input(path, format, parts, files | named, rows), tensors


def options_of_group(group: str, options: dict[str, Any]) -> dict[str, Any]:
    names = {name for name, own_group, _ in described_options() if own_group == group}
    return {name: value for name, value in options.items() if name in names}


def task_bytes(total: int, parallelism: int) -> int:
    return min(MAX_TASK_BYTES, total // max(parallelism, 1) + 1)
