"""Paths as the package's functions take them."""

from collections.abc import Sequence
from os import PathLike

Path = str | PathLike[str]


def as_list(paths: Path | Sequence[Path]) -> list[Path]:
    return [paths] if isinstance(paths, str | PathLike) else list(paths)
