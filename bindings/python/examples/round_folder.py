"""Rounds the floats of every tensor in a folder to bf16, on Ray.

usage: python round_folder.py SOURCE TARGET
"""

import sys
from typing import Any

from tensorwire.ray import read_tensors, to_row, to_tensor, write_tensors


def halve(row: dict[str, Any]) -> dict[str, Any]:
    tensor = to_tensor(row)
    return to_row(tensor.cast("bf16", "round") if tensor.dtype in ("f32", "f64") else tensor)


def round_folder(source: str, target: str) -> None:
    write_tensors(read_tensors(source).map(halve), target, format="safetensors")


if __name__ == "__main__":
    round_folder(*sys.argv[1:])
