"""Moves tensors losslessly between arrays and formats: the exact tensor, or a clear refusal.

Wherever several tensors are taken, pass one, a list, a dict or a table, of Tensors or arrays.

The options are the command's. Functions that read also take `format`, and `map`: with map=True the
file must not change while its tensors live. Functions that write take `format` too, and
`progress`, which is called with each number of bytes written, as tqdm's `update` is. Of the
options that change tensors, they take `drop_dim_names` and those for casts; `convert` has all.
"""

import json
from collections.abc import Callable, Sequence
from os import PathLike
from typing import IO, Any, Self

from . import _native
from ._arrays import Media
from ._errors import Error, MissingName, Notice
from ._file import File, Source
from ._named import Tensors
from ._native import ArrowTable, Schema, Tensor, formats
from ._nested import pickled
from ._objects import FileObject, format_by_name
from ._pandas import is_frame
from ._paths import Path, as_list
from ._tensors import each, is_plain_dict, listed, to_join, with_metadata

__all__ = [
    "ArrowTable",
    "Error",
    "File",
    "Media",
    "MissingName",
    "Notice",
    "Schema",
    "Tensor",
    "Tensors",
    "Writer",
    "concat",
    "convert",
    "decode",
    "diff",
    "differences",
    "encode",
    "formats",
    "from_arrow",
    "inspect",
    "load",
    "open",
    "save",
    "stack",
    "to_arrow",
]

__version__ = _native.VERSION

_Progress = Callable[[int], object] | None

__doc__ = (__doc__ or "") + "".join(
    f"\n{group}: {name}. {text}" for name, group, text in _native.described_options()
)


def encode(tensors: Any, format: str, **options: Any) -> bytes:
    """The tensors in a format."""
    return _native.encode(listed(tensors, copy=False), format, **with_metadata(tensors, options))


def decode(data: Any, format: str | None = None, **options: Any) -> Tensors:
    """The tensors of `bytes`, which they share. Any other buffer is copied first."""
    data = data if type(data) is bytes else bytes(memoryview(data))
    if format is not None:
        options["format"] = format
    tensors, metadata = _native.decode(data, **options) if options else _native.decode(data)
    return Tensors(tensors, metadata)


def open(path: Source, format: str | None = None, **options: Any) -> File:
    """Opens a file, a folder, a URL, a list of them or a binary file object. It reads headers."""
    return File(path, format, **options)


def load(path: Source, format: str | None = None, **options: Any) -> Tensors:
    """Reads the tensors of whatever `open` takes."""
    file = File(path, format, **options)
    return Tensors(file._reader.load_rest(), file.metadata, file._name)


def save(path: Path | IO[bytes], tensors: Any, format: str | None = None, **options: Any) -> None:
    """Writes a file, which appears whole or not at all.

    A PyTorch file keeps a dict's nesting and plain values. Elsewhere an array is named by its path.
    """
    with Writer(path, format, **with_metadata(tensors, options)) as writer:
        if is_plain_dict(tensors) and writer._writer.keeps_nesting:
            writer._writer.write_nested(*pickled(tensors))
            return
        for tensor, is_lasting in each(tensors):
            writer._writer.write(tensor, keep=is_lasting)


def convert(
    inputs: Path | Sequence[Path], output: Path, *, progress: _Progress = None, **options: Any
) -> None:
    """Does what the command's `convert` does, with all its options, in bounded memory.

    `input_format` is its `--from`, and `format` its `--to`. An output that ends with a slash is a
    folder; give it as a string, since a `Path` drops the slash.
    """
    paths = as_list(inputs)
    if len(paths) == 0:
        raise Error("there are no inputs to convert")
    _native.convert(paths, output, progress, **options)


class Writer:
    """Writes a file tensor by tensor. It appears when the `with` block ends without an error."""

    _appended_rows = 0

    def __init__(
        self,
        path: Path | IO[bytes],
        format: str | None = None,
        *,
        progress: _Progress = None,
        **options: Any,
    ) -> None:
        target: object = path
        if not isinstance(path, str | PathLike):
            target, format = FileObject(path), format or format_by_name(path)
        self._writer = _native.Writer(target, progress, format=format, **options)

    def write(self, tensors: Any) -> None:
        """Writes these tensors. Their arrays may change afterwards."""
        for tensor, _ in each(tensors, may_be_empty=True):
            self._writer.write(tensor, keep=False)

    def append(self, batch: Any) -> None:
        """Adds rows along the first axis of each name. The arrays may change afterwards."""
        tensors = listed(batch, copy=False, rows_before=self._appended_rows)
        try:
            self._writer.append(tensors)
        except Error as error:
            if is_frame(batch) and error.reason.endswith('"index"'):
                advice = "an index is a column unless it counts rows, so use reset_index(drop=True)"
                raise Error(f"{error.reason}; {advice}", error.kind, error.reason) from None
            raise
        self._appended_rows += len(tensors[0]) if tensors else 0

    def close(self) -> None:
        """Finishes the file, unless that has been done."""
        if self._writer.is_open:
            self.finish()

    def abandon(self) -> None:
        """Ends the writing, and leaves no file."""
        self._writer.abandon()

    def finish(self) -> None:
        """Writes what is left, and gives the file its name."""
        self._writer.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, value: object, traceback: object) -> None:
        if kind is None:
            self.close()
        self.abandon()


def to_arrow(tensors: Any, **options: Any) -> ArrowTable:
    """The tensors as a table for pyarrow, polars or DuckDB."""
    return ArrowTable(listed(tensors, copy=None), **with_metadata(tensors, options))


def from_arrow(table: Any, **options: Any) -> Tensors:
    """The tensors of a table's columns. Its buffers are shared, and must not change."""
    return Tensors(_native.from_arrow_stream(table.__arrow_c_stream__(), **options), {})


def concat(tensors: Any, axis: int = 0) -> Tensor:
    """The tensors end to end along an axis."""
    return _native.concat(to_join(tensors), axis)


def stack(tensors: Any, axis: int = 0) -> Tensor:
    """The tensors along a new axis."""
    return _native.stack(to_join(tensors), axis)


def inspect(
    inputs: Path | Sequence[Path],
    *,
    group: int | None = None,
    sort: str | None = None,
    stats: bool = False,
    **options: Any,
) -> list[dict[str, Any]]:
    """The rows of the command's `inspect --json`: one for each tensor or group of names."""
    rows = _native.inspect(as_list(inputs), group, sort, stats, **options)
    return [json.loads(row) for row in rows]


def diff(a: Any, b: Any, **options: Any) -> list[str]:
    """The first difference between two paths or sets of tensors; none if they are the same.

    It takes atol, rtol, ignore_dim_names and all, and for paths the options for reading.
    """
    options.setdefault("all", False)
    return [row["message"] for row in differences(a, b, **options)]


def differences(a: Any, b: Any, *, sort: str | None = None, **options: Any) -> list[dict[str, Any]]:
    """As `diff`, with the rows of the command's `diff --json`: one for each tensor that differs."""
    first, second = (
        side if isinstance(side, str | PathLike) else listed(side, copy=False) for side in (a, b)
    )
    return [json.loads(row) for row in _native.diff(first, second, sort, **{"all": True} | options)]
