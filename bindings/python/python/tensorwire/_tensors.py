"""Several tensors: as they are given back, and as they may be passed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, overload

from ._native import File, Tensor


class Tensors(Sequence[Tensor]):
    """The tensors of an input, by position or by name. `metadata` is the input's own."""

    __slots__ = ("_tensors", "_by_name", "metadata")

    def __init__(self, tensors: list[Tensor], metadata: dict[str, str]) -> None:
        self._tensors = tensors
        self._by_name: dict[str | None, Tensor] | None = None
        self.metadata = metadata

    @overload
    def __getitem__(self, key: int | str) -> Tensor: ...
    @overload
    def __getitem__(self, key: slice) -> list[Tensor]: ...
    def __getitem__(self, key: int | str | slice) -> Tensor | list[Tensor]:
        """A name gives the first tensor that has it."""
        return self._named()[key] if isinstance(key, str) else self._tensors[key]

    def __len__(self) -> int:
        return len(self._tensors)

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._tensors)

    def __contains__(self, item: object) -> bool:
        return item in (self._named() if isinstance(item, str) else self._tensors)

    def __repr__(self) -> str:
        return f"Tensors({self._tensors!r})"

    def names(self) -> list[str | None]:
        """The name of each tensor."""
        return [tensor.name for tensor in self._tensors]

    def _named(self) -> dict[str | None, Tensor]:
        if self._by_name is None:
            self._by_name = {tensor.name: tensor for tensor in reversed(self._tensors)}
        return self._by_name


def listed(tensors: Any, copy: bool | None) -> list[Tensor]:
    """From one tensor or array, a dict of them by name, or any number of them."""
    if isinstance(tensors, Mapping):
        return [Tensor(one, name=name, copy=copy) for name, one in tensors.items()]
    several: Iterable[Any] = [tensors]
    if isinstance(tensors, list | tuple | Tensors | File | Iterator):
        several = tensors
    return [Tensor(one, copy=copy) for one in several]
