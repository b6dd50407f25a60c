"""An open input."""

import os
from collections.abc import Sequence
from typing import IO, Any, Self

from ._errors import Error
from ._named import Tensors
from ._native import Reader, Tensor, describe
from ._notebook import tensors_html
from ._objects import FileObject, format_by_name
from ._paths import Path, as_list

Source = Path | Sequence[Path] | IO[bytes]


def _is_pipe(path: Path) -> bool:
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


class File:
    """An open input, whose tensors are lazy: their elements are not read yet.

    Iterate over it once, or take tensors by name: `file["w"][1000:1010].numpy()` reads only that.
    """

    def __init__(self, source: Source, /, format: str | None = None, **options: Any) -> None:
        self._source: Any
        if hasattr(source, "read"):
            file = FileObject(source)
            self._source, format = (file, file.length()), format or format_by_name(source)
            self._name = ""
        else:
            self._source = as_list(source)
            self._name = ", ".join(map(describe, self._source[:3]))
        self._options = options | {"format": format}
        self._reader = Reader(self._source, **self._options)
        self._listed: Tensors | None = None
        self._is_used = False

    @property
    def format(self) -> str:
        """The name of its format."""
        return self._reader.format

    @property
    def metadata(self) -> dict[str, str]:
        """The file's own metadata."""
        return self._reader.metadata

    def next_batch(self) -> list[Tensor] | None:
        """The tensors of the next record batch, row group or part, or None after the last."""
        self._is_used = True
        return self._reader.next_batch()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Tensor:
        self._is_used = True
        if (tensor := self._reader.next_tensor()) is None:
            raise StopIteration
        return tensor

    def __getitem__(self, key: int | str) -> Tensor:
        tensors, refusals = self._all(), self._refusals
        if refusals and (isinstance(key, int) or key not in tensors):
            raise next((one for one in refusals if f'"{key}"' in str(one)), refusals[0])
        return tensors[key]

    def __contains__(self, name: str) -> bool:
        return name in self._all()

    def keys(self) -> list[str]:
        """The names of its tensors."""
        tensors = self._all()
        if self._refusals:
            raise self._refusals[0]
        return tensors.keys()

    def items(self) -> list[tuple[str, Tensor]]:
        """Each name with its tensor."""
        return [(name, self[name]) for name in self.keys()]

    def close(self) -> None:
        """Ends the iteration. Its tensors stay good."""
        self._is_used = True
        self._reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, value: object, traceback: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"File({self._name!r}, format={self.format!r})"

    def _repr_html_(self) -> str | None:
        # Listing a stream or a pipe would use it up.
        is_object = isinstance(self._source, tuple)
        if self._source[1] is None if is_object else any(map(_is_pipe, self._source)):
            return None
        return tensors_html(self._name, self._all(), [error.reason for error in self._refusals])

    def _all(self) -> Tensors:
        """Lists the tensors once. Refusals are kept, so that the other columns can be taken."""
        if self._listed is None:
            if isinstance(self._source, tuple) and self._source[1] is None:
                raise Error("a stream can't be indexed; iterate over it, or load it")
            source = self._source if isinstance(self._source, tuple) else self._reader
            reader, tensors = Reader(source, **self._options), []
            self._refusals: list[Error] = []
            while True:
                try:
                    if (tensor := reader.next_tensor()) is None:
                        break
                    tensors.append(tensor)
                except Error as error:
                    if error.kind != "Unsupported":
                        raise
                    self._refusals.append(error)
            self._listed = Tensors(tensors, self.metadata, self._name)
        return self._listed
