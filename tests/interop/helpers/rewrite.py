"""As rewrite.cpp."""

import sys
from pathlib import Path

import numpy as np
from tensorwire_table import TableError, View, read_bundle, write_bundle

if len(sys.argv) == 1:
    numbers = np.arange(1, 7, dtype=">i2").reshape(2, 3).T
    matrix = View.of(numbers, name="matrix", dim_names=["row", None], metadata={"unit": "m"})
    words = View.of(np.array(["a", "", "é"]))
    print(matrix.numpy()[2, 1], words.numpy()[2])
    Path("made.fbb").write_bytes(write_bundle([matrix, words]))

for path in sys.argv[1:]:
    try:
        tensors, metadata = read_bundle(Path(path).read_bytes())
        Path(f"{path}.out").write_bytes(write_bundle(tensors, metadata))
    except TableError as error:
        print(path, error)
        continue
    for tensor in tensors:
        array = tensor.numpy()
        assert array.shape == tensor.shape
        assert array.dtype == object or array.tobytes() == tensor.row_major()
        assert array.dtype == object or View.of(array).dtype == tensor.dtype
