"""The ways in which several tensors may be passed."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from ._arrays import arrow_tensors
from ._errors import Error, Notice
from ._file import File
from ._named import Tensors
from ._native import Tensor
from ._pandas import columns_of, has_own_index, is_frame
from ._xarray import as_dataset, dataset_metadata, variables_of


def listed(tensors: Any, copy: bool | None, rows_before: int = 0) -> list[Tensor]:
    """All the tensors at once, so those whose memory may not last are copied."""
    return [
        named(one, name, copy if is_lasting else None)
        for name, one, is_lasting in items(tensors, may_be_empty=True, rows_before=rows_before)
    ]


def to_join(tensors: Any) -> list[Tensor]:
    """As `listed`, but it refuses a frame's index, which would be joined as one more column."""
    if is_frame(tensors) and has_own_index(tensors):
        advice = "use reset_index(drop=True)"
        raise Error(f"a tensor has no place for the frame's index; {advice}", "WouldLoseData")
    return listed(tensors, copy=None)


def with_metadata(tensors: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The options for writing, with the metadata of the file that the tensors have come from."""
    if isinstance(tensors, Tensors | File):
        metadata = tensors.metadata
    elif (dataset := as_dataset(tensors)) is not None:
        metadata = dataset_metadata(dataset)
    else:
        return options
    return options | {"metadata": metadata | dict(options.get("metadata") or {})}


def each(tensors: Any, may_be_empty: bool = False) -> Iterator[tuple[Tensor, bool]]:
    """Each tensor without a copy, and whether it stays good after the next one is taken."""
    for name, one, is_lasting in items(tensors, may_be_empty):
        yield named(one, name, copy=False), is_lasting


def named(array: Any, name: str | None, copy: bool | None) -> Tensor:
    try:
        return Tensor(array, name=name, copy=copy)
    except Error as error:
        if name is None:
            raise
        raise Error(f"{name!r}: {error}", error.kind, f"{name!r}: {error.reason}") from None


def items(
    tensors: Any, may_be_empty: bool, rows_before: int = 0
) -> Iterator[tuple[str | None, Any, bool]]:
    """The name and the array of each, and whether that memory lasts.

    A generator, or a mapping that computes its values, may fill one buffer again and again.
    """
    if isinstance(tensors, File) and tensors._is_used:
        raise Error("the file has been read from or closed, so tensors would be missing; reopen it")
    if (dataset := as_dataset(tensors)) is not None:
        yield from ((name, one, True) for name, one in variables_of(dataset))
    elif isinstance(tensors, Mapping):
        for name, value in tensors.items():
            yield from leaves(name, value, is_plain_dict(tensors))
    elif isinstance(tensors, list | tuple | Tensors | File):
        yield from ((None, one, True) for one in tensors)
    elif isinstance(tensors, Iterator):
        count = 0
        for one in tensors:
            count += 1
            yield None, one, False
        if count == 0 and not may_be_empty:
            raise Error("the iterator is used up, or empty; pass [] to save no tensors")
    elif is_frame(tensors):
        yield from ((name, one, True) for name, one in columns_of(tensors, rows_before))
    elif hasattr(tensors, "__arrow_c_stream__") and not hasattr(tensors, "dtype"):
        yield from ((None, one, True) for one in arrow_tensors(tensors))
    else:
        yield None, tensors, True


def is_plain_dict(value: Any) -> bool:
    """Whether it is a dict that doesn't compute its values."""
    return isinstance(value, dict) and type(value).__getitem__ is dict.__getitem__


def leaves(name: Any, value: Any, is_lasting: bool) -> Iterator[tuple[str | None, Any, bool]]:
    """What a value gives: itself, or what lies in its dicts, named by the path with dots."""
    inner: Iterator[tuple[Any, Any, bool]]
    if as_dataset(value) is not None and isinstance(value, Mapping):
        inner = items(value, may_be_empty=True)
    elif isinstance(value, Mapping):
        inner = ((key, one, is_plain_dict(value)) for key, one in value.items())
    elif isinstance(value, list | tuple) and value and isinstance(value[0], Mapping):
        inner = ((index, one, True) for index, one in enumerate(value))
    else:
        yield name, value, is_lasting
        return
    for key, one, is_own_lasting in inner:
        path = f"{name}.{key}"
        if one is None:
            warnings.warn(f"None is no tensor, so {path!r} is left out", Notice, stacklevel=2)
        else:
            yield from leaves(path, one, is_lasting and is_own_lasting)
