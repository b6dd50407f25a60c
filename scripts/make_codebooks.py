"""Writes the codebooks of ggml's IQ types, from their values in the gguf package.

usage: $(scripts/heavy-peer python)/bin/python scripts/make_codebooks.py
"""

from pathlib import Path

import numpy as np
from gguf import quants

TARGET = Path(__file__).resolve().parents[1] / "src/kernels/dequantize/codebooks.bin"


def entries(name: str) -> bytes:
    kind = getattr(quants, name)
    kind.init_grid()
    levels = np.searchsorted(kind.grid_map, kind.grid.reshape(kind.grid_shape))
    bits = (len(kind.grid_map) - 1).bit_length()
    packed = (levels << bits * np.arange(levels.shape[1])).sum(axis=1)
    return bytes(packed.astype("<u2"))


NAMES = ["IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ1_S", "IQ3_XXS", "IQ3_S"]
TARGET.write_bytes(b"".join(map(entries, NAMES)))
