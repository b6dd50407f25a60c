"""Python's binary file objects, in the few calls that the native module makes."""

import io
import os
import threading
from pathlib import PurePath
from typing import Any

from ._errors import Error
from ._native import formats


def format_by_name(file: Any) -> str | None:
    """The format of the extension in an object's `name`, or in fsspec's `path`."""
    name = getattr(file, "name", None) or getattr(file, "path", None)
    suffix = PurePath(name).suffix[1:].lower() if isinstance(name, str) else ""
    return next((format for format, known in formats().items() if suffix in known), None)


class FileObject:
    """It starts where the object stands, and never closes it."""

    def __init__(self, file: Any) -> None:
        if isinstance(file, io.TextIOBase):
            raise Error('the file is open as text; open it with "rb" or "wb"')
        self._file, self._lock = file, threading.Lock()
        self._start = 0

    def length(self) -> int | None:
        """The bytes that are left, or None if the object can only be read in order."""
        if not getattr(self._file, "seekable", bool)():
            return None
        self._start = self._file.tell()
        self._file.seek(0, os.SEEK_END)
        return int(self._file.tell() - self._start)

    def read_at(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(self._start + offset)
            pieces = []
            while size and (piece := self._file.read(size)):
                pieces.append(piece)
                size -= len(piece)
            return b"".join(pieces)

    def read(self, size: int) -> bytes:
        return bytes(self._file.read(size))

    def write(self, data: bytes) -> int:
        written = self._file.write(data)
        return len(data) if written is None else int(written)

    def flush(self) -> None:
        getattr(self._file, "flush", bool)()
