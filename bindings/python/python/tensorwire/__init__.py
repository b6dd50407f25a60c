"""Moves tensors losslessly between arrays and formats: the exact tensor, or a clear refusal.

Wherever several tensors are taken, pass one, a list or a dict, of Tensors or arrays.

Options for reading: format, select, match, exclude, skip_unsupported, ragged, media_tags; and for
files follow_links and map. With map=True the file must not change while its tensors live.

Options for writing: format, metadata, compression, rows, columns, label_columns, batch_bytes,
on_duplicate, media_tags; and for files sync and max_shard_size.

Limits, for both: max_tensor_bytes, max_header_bytes, max_rank, max_expansion_bytes, max_tensors
and max_input_bytes.
"""

from os import PathLike
from typing import Any, Self

from . import _native
from ._arrays import Media
from ._errors import Error, Notice
from ._native import ArrowTable, File, Tensor, formats
from ._tensors import Tensors, listed

__all__ = [
    "ArrowTable",
    "Error",
    "File",
    "Media",
    "Notice",
    "Tensor",
    "Tensors",
    "Writer",
    "concat",
    "decode",
    "diff",
    "encode",
    "formats",
    "from_arrow",
    "load",
    "open",
    "save",
    "stack",
    "to_arrow",
]

_Path = str | PathLike[str]


def encode(tensors: Any, format: str, **options: Any) -> bytes:
    """The tensors in a format."""
    return _native.encode(listed(tensors, copy=False), format, **options)


def decode(data: Any, format: str | None = None, **options: Any) -> Tensors:
    """The tensors of `bytes`, which they share. Any other buffer is copied first."""
    data = data if type(data) is bytes else bytes(memoryview(data))
    return Tensors(*_native.decode(data, format=format, **options))


def open(path: _Path, format: str | None = None, **options: Any) -> File:
    """Opens a file or a folder, and reads only its headers."""
    return File(path, format=format, **options)


def load(path: _Path, format: str | None = None, **options: Any) -> Tensors:
    """Reads the tensors of a file or a folder."""
    file = File(path, format=format, **options)
    return Tensors([tensor.load() for tensor in file], file.metadata)


def save(path: _Path, tensors: Any, format: str | None = None, **options: Any) -> None:
    """Writes a file, which appears whole or not at all."""
    if isinstance(tensors, Tensors | File):
        options["metadata"] = tensors.metadata | (options.get("metadata") or {})
    with Writer(path, format, **options) as writer:
        for tensor in listed(tensors, copy=False):
            writer._writer.write(tensor, keep=True)


class Writer:
    """Writes a file tensor by tensor. It appears when the `with` block ends without an error."""

    def __init__(self, path: _Path, format: str | None = None, **options: Any) -> None:
        self._writer = _native.Writer(path, format=format, **options)

    def write(self, tensors: Any) -> None:
        """Writes these tensors. Their arrays may change afterwards."""
        for tensor in listed(tensors, copy=False):
            self._writer.write(tensor, keep=False)

    def finish(self) -> None:
        """Writes what is left, and gives the file its name."""
        self._writer.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, value: object, traceback: object) -> None:
        if kind is None and self._writer.is_open:
            self.finish()
        self._writer.abandon()


def to_arrow(tensors: Any, **options: Any) -> ArrowTable:
    """The tensors as a table for pyarrow, polars or DuckDB."""
    return ArrowTable(listed(tensors, copy=None), **options)


def from_arrow(table: Any, **options: Any) -> Tensors:
    """The tensors of a table's columns. Its buffers are shared, and must not change."""
    return Tensors(_native.from_arrow_stream(table.__arrow_c_stream__(), **options), {})


def concat(tensors: Any, axis: int = 0) -> Tensor:
    """The tensors end to end along an axis."""
    return _native.concat(listed(tensors, copy=None), axis)


def stack(tensors: Any, axis: int = 0) -> Tensor:
    """The tensors along a new axis."""
    return _native.stack(listed(tensors, copy=None), axis)


def diff(
    a: Any,
    b: Any,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    ignore_dim_names: bool = False,
    all: bool = False,
) -> list[str]:
    """The first difference between two sets of tensors, or all; none if they are the same."""
    tolerance = None if atol is None and rtol is None else (atol or 0.0, rtol or 0.0)
    return _native.diff(listed(a, False), listed(b, False), tolerance, ignore_dim_names, all)
