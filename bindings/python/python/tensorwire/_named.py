"""Tensors by position and by name."""

import difflib
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, overload

from numpy.typing import NDArray

from ._errors import Error, MissingName
from ._native import Tensor
from ._notebook import tensors_html

MAX_SHOWN = 20


class Tensors(Sequence[Tensor]):
    """The tensors of an input, by position or by name. `metadata` is the input's own."""

    __slots__ = ("_tensors", "_by_name", "_counts", "_source", "metadata")

    def __init__(self, tensors: list[Tensor], metadata: dict[str, str], source: str = "") -> None:
        self._tensors, self._source = tensors, source
        self._by_name: dict[str | None, Tensor] = {}
        self._counts: dict[str | None, int] = {}
        self.metadata = metadata

    @overload
    def __getitem__(self, key: int | str) -> Tensor: ...
    @overload
    def __getitem__(self, key: slice) -> list[Tensor]: ...
    def __getitem__(self, key: int | str | slice) -> Tensor | list[Tensor]:
        """A name that several tensors have is an error."""
        if not isinstance(key, str):
            return self._tensors[key]
        count, where = self._count(key), f"{self._source}: " if self._source else ""
        if count > 1:
            raise Error(f"{where}{count} tensors are called {key!r}; take them by position")
        if count == 0:
            near = difflib.get_close_matches(key, [name for name in self._by_name if name])
            advice = f" (did you mean {' or '.join(map(repr, near))}?)" if near else ""
            raise MissingName(f"{where}there is no tensor {key!r}{advice}")
        return self._by_name[key]

    def __len__(self) -> int:
        return len(self._tensors)

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._tensors)

    def __contains__(self, item: object) -> bool:
        return self._count(item) > 0 if isinstance(item, str) else item in self._tensors

    def __repr__(self) -> str:
        lines = [f"Tensors: {len(self)}" + (f" from {self._source!r}" if self._source else "")]
        for position, tensor in enumerate(itertools.islice(self, MAX_SHOWN)):
            lines.append(f"  {position} {tensor.name!r}: {tensor.dtype} {list(tensor.shape)}")
        more = [f"  and {len(self) - MAX_SHOWN} more"] if len(self) > MAX_SHOWN else []
        return "\n".join(lines + more)

    def _repr_html_(self) -> str:
        return tensors_html(self._source, self._tensors)

    def names(self) -> list[str | None]:
        """The name of each tensor."""
        return [tensor.name for tensor in self._tensors]

    def keys(self) -> list[str]:
        """The names, so that `dict(tensors)` works. A tensor without one is an error."""
        if self._count(None):
            raise Error("a tensor has no name; take the tensors by position")
        return [name for name in self.names() if name is not None]

    def items(self) -> list[tuple[str, Tensor]]:
        """Each name with its tensor."""
        return [(name, self[name]) for name in self.keys()]

    def values(self) -> list[Tensor]:
        """The tensors."""
        return list(self._tensors)

    def to_numpy(self) -> dict[str, NDArray[Any]]:
        """Read-only arrays by name, which share the tensors' elements."""
        return {name: tensor.numpy() for name, tensor in self.items()}

    def to_torch(self) -> dict[str, Any]:
        """Copies for PyTorch by name, as `load_state_dict` takes them."""
        from torch.utils.dlpack import from_dlpack

        return {name: from_dlpack(tensor) for name, tensor in self.items()}

    def _count(self, name: str | None) -> int:
        if not self._by_name:
            self._by_name = {tensor.name: tensor for tensor in self._tensors}
            self._counts = Counter(self.names())
        return self._counts.get(name, 0)
