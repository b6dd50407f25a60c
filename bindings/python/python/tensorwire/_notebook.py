"""How Jupyter shows a tensor and a file. The library does the measuring."""

import base64
import math
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import Tensor, encode

MAX_ROWS, MAX_COLUMNS, MAX_LISTED = 20, 12, 200
# Showing a variable must not start a long read.
MAX_LAZY_BYTES = 256 << 20
HEIGHT, WIDTH = 256, 512
DIVERGING = [(29, 78, 158), (111, 168, 220), (246, 245, 242), (240, 149, 106), (168, 34, 24)]
SEQUENTIAL = [(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)]
NAN, INFINITE = (255, 0, 255), (0, 255, 102)


def tensors_html(source: str, tensors: Sequence[Tensor], refusals: Sequence[str] = ()) -> str:
    rows = [
        [tensor.name or "", tensor.dtype, _shape(tensor), f"{math.prod(tensor.shape):,}"]
        + ["" if tensor.nbytes is None else f"{tensor.nbytes:,}"]
        for tensor in tensors[:MAX_LISTED]
    ]
    elements = sum(math.prod(tensor.shape) for tensor in tensors)
    more = f"; the first {MAX_LISTED} are shown" if len(tensors) > MAX_LISTED else ""
    title = f"{source}{': ' if source else ''}{len(tensors):,} tensors, {elements:,} elements{more}"
    table = _table(["name", "dtype", "shape", "elements", "bytes"], rows)
    return _line(title) + table + "".join(map(_line, refusals[:MAX_ROWS]))


def tensor_html(tensor: Tensor) -> str:
    title = _line(f"{tensor.name or 'Tensor'}: {tensor.dtype} {_shape(tensor)}")
    if 0 in tensor.shape:
        return title
    plane = tensor.lazy()
    for axis in reversed(range(len(tensor.shape))):
        plane = plane.remove_axis(axis) if tensor.shape[axis] == 1 else plane
    if len(plane.shape) > 2:
        title += _line(f"The first of {math.prod(plane.shape[:-2]):,} planes")
        plane = plane[(0,) * (len(plane.shape) - 2)]
    while len(plane.shape) < 2:
        plane = plane.insert_axis(0)
    if plane.nbytes is None or (plane.shape[0] <= MAX_ROWS and plane.shape[1] <= MAX_COLUMNS):
        return title + _elements(plane)
    if tensor.is_lazy and plane.nbytes > MAX_LAZY_BYTES:
        return title + _line("It is not read yet. Slice it or load it to see a picture.")
    return title + _picture(plane)


def _elements(plane: Tensor) -> str:
    corner = plane[:MAX_ROWS, :MAX_COLUMNS].load()
    rows = [[str(at), *(element._preview() for element in row)] for at, row in enumerate(corner)]
    cut = "" if corner.shape == plane.shape else _line(f"Only the first {list(corner.shape)}")
    return _table(["", *map(str, range(corner.shape[1]))], rows) + cut


def _picture(plane: Tensor) -> str:
    summary = plane._summary()
    cells = {key: tensor.numpy() for key, tensor in plane.reduce([HEIGHT, WIDTH]).items()}
    low, high = summary["scale"]
    with np.errstate(all="ignore"):
        shown = _shown_values(cells, summary["usual"])
        levels = np.nan_to_num((shown / 2 - low / 2) / (high / 2 - low / 2), nan=0.5)
    stops = np.array(DIVERGING if low < 0 < high else SEQUENTIAL)
    pixels = np.dstack([np.interp(levels, np.linspace(0, 1, len(stops)), one) for one in stops.T])
    pixels[np.isinf(shown)], pixels[cells["nan"]] = INFINITE, NAN
    rows, columns = shown.shape
    height, width = HEIGHT // rows * rows if rows > 1 else 32, WIDTH // columns * columns
    style = f"height:{height}px;width:{width}px;image-rendering:pixelated"
    data = base64.b64encode(encode([Tensor(pixels.astype(np.uint8))], "png")).decode()
    image = f'<img alt="its elements" style="{style}" src="data:image/png;base64,{data}">'
    numbers = [
        f"{key} {summary[key]:.4g}"
        for key in ("min", "max", "mean", "std")
        if summary[key] is not None
    ]
    numbers += [
        f"{summary[key]:,} {key} in {color}"
        for key, color in [("nan", "magenta"), ("inf", "green")]
        if summary[key]
    ]
    is_clipped = summary["min"] is not None and (summary["min"] < low or summary["max"] > high)
    colors = "blue to red" if low < 0 < high else "violet to yellow"
    scale = f"From {colors}: {low:.4g} to {high:.4g}" + (
        ", which clips the extremes" if is_clipped else ""
    )
    return image + _line(scale) + _line(", ".join(numbers))


def _shown_values(cells: dict[str, NDArray[Any]], usual: Sequence[float]) -> NDArray[Any]:
    """Each cell's first element, unless that would hide an outlier, or a value among zeros."""
    first, least, most, (low, high) = cells["first"], cells["min"], cells["max"], usual
    shows_max = np.where(first == 0, most >= -least, most - high >= low - least)
    is_odd = (most > high) | (least < low) | (first == 0)
    return np.where(is_odd, np.where(shows_max, most, least), first)


def _shape(tensor: Tensor) -> str:
    axes = zip(tensor.dim_names, tensor.shape, strict=True)
    return "[" + ", ".join(f"{name}={size}" if name else str(size) for name, size in axes) + "]"


def _line(text: str) -> str:
    return f"<div>{escape(text)}</div>"


def _table(heading: list[str], rows: Iterable[list[str]]) -> str:
    def row(tag: str, texts: list[str]) -> str:
        cells = (f'<{tag} style="white-space:pre">{escape(text)}</{tag}>' for text in texts)
        return f"<tr>{''.join(cells)}</tr>"

    return f"<table>{row('th', heading)}{''.join(row('td', texts) for texts in rows)}</table>"
