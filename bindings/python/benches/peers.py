"""The package beside pyarrow, safetensors, numpy and ml_dtypes. Each result is checked first.

usage, with a release build installed: python peers.py CHECKPOINT.safetensors
"""

import statistics
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import ml_dtypes
import numpy as np
import pyarrow as pa
import safetensors.numpy
import tensorwire as tw

Work = Callable[[], object]


def row(work: str, peer: str, target: float, ours: Work, theirs: Work, repeats: int = 1) -> None:
    rounds = [[timeit.timeit(one, number=repeats) for one in (ours, theirs)] for _ in range(11)]
    own, other = (statistics.median(times) / repeats for times in zip(*rounds, strict=True))
    time = f"{own * 1e6:.1f} µs" if own < 1e-3 else f"{own * 1e3:.1f} ms"
    verdict = "met" if other / own >= target else "**missed**"
    print(f"| {work} | {time} | {peer} | {other / own:.2f}x | ≥ {target}x: {verdict} |")


def decoding(size: str, cells: int) -> None:
    data = tw.encode(np.ones(cells, "f4"), "arrow-tensor")
    assert tw.decode(data)[0].numpy().min() == 1
    row(
        f"decode a Tensor message of {size} to numpy",
        "pyarrow",
        1.2,
        lambda: tw.decode(data)[0].numpy(),
        lambda: pa.ipc.read_tensor(pa.py_buffer(data)).to_numpy(),
        2000,
    )


def checkpoint(path: str, copy: Path) -> None:
    def load() -> dict[str | None, object]:
        return {tensor.name: tensor.numpy() for tensor in tw.load(path)}

    def saving(save: Work) -> Work:
        def save_and_remove() -> None:
            save()
            copy.unlink()

        return save_and_remove

    arrays = safetensors.numpy.load_file(path)
    tw.save(copy, load())
    assert tw.diff(safetensors.numpy.load_file(copy), arrays) == []
    row("load a checkpoint", "safetensors", 1, load, lambda: safetensors.numpy.load_file(path))
    theirs = saving(lambda: safetensors.numpy.save_file(arrays, copy))
    row("save it", "safetensors", 1.5, saving(lambda: tw.save(copy, arrays)), theirs)


def transposing() -> None:
    array = np.random.default_rng(1).random((4096, 4096), np.float32).T
    assert tw.encode(array, "compact").endswith(array.tobytes())
    work = "a transposed 64 MiB array to row-major bytes"
    row(work, "numpy", 3, lambda: tw.encode(array, "compact"), array.tobytes)


def rounding(dtype: type) -> None:
    array = np.random.default_rng(1).standard_normal(16 << 20, np.float32)

    def ours() -> object:
        return tw.Tensor(array, copy=False).cast(dtype, "round").numpy()

    assert np.asarray(ours()).tobytes() == array.astype(dtype).tobytes()
    row(f"16M f32 to {dtype.__name__}, rounded", "ml_dtypes", 2, ours, lambda: array.astype(dtype))


if __name__ == "__main__":
    print("| work | time | beside | speed | target |\n|---|--:|---|--:|---|")
    decoding("1 KiB", 256)
    decoding("1 GiB", 256 << 20)
    with tempfile.TemporaryDirectory() as folder:
        checkpoint(sys.argv[1], Path(folder, "copy.safetensors"))
    transposing()
    rounding(ml_dtypes.bfloat16)
    rounding(ml_dtypes.float8_e4m3fn)
