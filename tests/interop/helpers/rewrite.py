"""As rewrite.cpp."""

import sys
from pathlib import Path

import numpy as np
from tensorwire_table import TableError, View, read_bundle, read_frame, write_bundle, write_frame


def rewrite_frames(path, data):
    views = []
    while data:
        view, size = read_frame(data)
        views, data = [*views, view], data[size:]
    for format in ["flatbuffer", "arrow-tensor"]:
        Path(f"{path}.{format}").write_bytes(b"".join(write_frame(one, format) for one in views))


if len(sys.argv) == 1:
    numbers = np.arange(1, 7, dtype=">i2").reshape(2, 3).T
    matrix = View.of(numbers, name="matrix", dim_names=["row", None], metadata={"unit": "m"})
    words = View.of(np.array(["a", "", "é"]))
    print(matrix.numpy()[2, 1], words.numpy()[2])
    Path("made.fbb").write_bytes(write_bundle([matrix, words]))

for path in sys.argv[1:]:
    try:
        if path.endswith(".frames"):
            rewrite_frames(path, Path(path).read_bytes())
            continue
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
