"""Times the command from file to file beside its peers, which run in this process, and so don't
pay for starting Python. Each output is checked first.

usage: scripts/peers python scripts/measure_command.py [tensor|images|model|DTYPE...]
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from measuring import best_seconds, noise, peak_heap_mib, tensorwire, write_message
from safetensors.numpy import save_file

ROUNDS = 5
ROWS = 200_000
DTYPES = ["int8", "int16", "int32", "int64", "float16", "float32", "float64"]
SIDE = 16384
Peers = dict[str, Callable[[], object]]


def clear_outputs() -> None:
    for path in Path().glob("out*"):
        path.unlink()


def row(work: str, command: str, expected: str, peers: Peers, written: str = "") -> None:
    arguments = ["convert", *command.split()]
    heap = peak_heap_mib(*arguments)
    tensorwire("diff", written or arguments[-1], expected)
    os.sync()
    works: list[Callable[[], object]] = [partial(tensorwire, *arguments), *peers.values()]
    ours, *theirs = best_seconds(works, clear_outputs, ROUNDS)
    beside = "; ".join(f"{peer} {time:.2f} s" for peer, time in zip(peers, theirs, strict=True))
    print(
        f"| {work} | {ours:.2f} s | {beside} | {ours / min(theirs):.2f} | {heap:.0f} MiB |",
        flush=True,
    )
    clear_outputs()


def cp(source: str) -> Peers:
    return {"`cp`": partial(subprocess.run, ["cp", "--reflink=never", source, "out"], check=True)}


def one_tensor() -> None:
    def with_numpy() -> None:
        with pa.memory_map("in.tensor") as mapped:
            np.ascontiguousarray(pa.ipc.read_tensor(mapped).to_numpy()).tofile("out")

    array = noise(SIDE, SIDE)
    write_message(array, Path("in.tensor"))
    row("1 GiB of f32 to compact", "in.tensor -o out.compact", "in.tensor", cp("in.tensor"))
    save_file({"x": array.astype(ml_dtypes.bfloat16)}, "half.safetensors")
    command = "in.tensor --cast bf16 --round -o out.safetensors"
    row("the same, rounded to bf16", command, "half.safetensors", cp("in.tensor"))
    write_message(array.T, Path("in.tensor"))
    peers = cp("in.tensor") | {"numpy": with_numpy}
    row("the same, column-major", "in.tensor -o out.compact", "in.tensor", peers)


def images() -> None:
    pixels = np.random.default_rng(1).integers(0, 256, (128, 720, 960, 3), "u1")
    np.save("in.npy", pixels)
    np.save("planes.npy", np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), "f4"))
    command = "in.npy --transpose 0,3,1,2 --cast f32 -o out.npy"
    row("u8 NHWC to 1 GiB of f32 NCHW", command, "planes.npy", cp("planes.npy"))


def model() -> None:
    array = noise(2048, 2048)
    weights = [onnx.numpy_helper.from_array(array, f"w{number}") for number in range(64)]
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], weights)), "in.onnx")
    save_file({weight.name: array for weight in weights}, "all.safetensors")
    whole, copy = "all.safetensors", cp("all.safetensors")
    row("an ONNX model of 1 GiB to safetensors", "in.onnx -o out.safetensors", whole, copy)
    sharding = f"{whole} --max-shard-size 256MiB -o"
    row(
        "that to four shards",
        f"{sharding} out.safetensors",
        whole,
        copy,
        "out.safetensors.index.json",
    )
    tensorwire("convert", *sharding.split(), "in.safetensors")
    row("those to one file", "in.safetensors.index.json -o out.safetensors", whole, copy)


def embeddings(dtype: str) -> None:
    def table() -> pa.Table:
        array = np.load("in.npy", mmap_mode="r")
        return pa.table({"e": pa.FixedSizeListArray.from_arrays(array.ravel(), array.shape[1])})

    def polars_reads() -> None:
        np.save("out.npy", pl.read_parquet("in.parquet")["e"].to_numpy())

    def polars_writes() -> None:
        frame = pl.DataFrame({"e": np.load("in.npy", mmap_mode="r")})
        frame.write_parquet("out.parquet", compression="snappy")

    values = noise(ROWS, 384)
    is_float = np.dtype(dtype).kind == "f"
    np.save(
        "in.npy",
        (values - 0.5 if is_float else values * min(np.iinfo(dtype).max, 50_000)).astype(dtype),
    )
    pq.write_table(table(), "in.parquet", compression="snappy")
    row(f"{dtype}, Parquet to npy", "in.parquet -o out.npy", "in.npy", {"polars": polars_reads})
    command = "in.npy --compression snappy -o out.parquet"
    row(f"{dtype}, npy to Parquet", command, "in.npy", {"polars": polars_writes})


if __name__ == "__main__":
    print("| work | time | beside | ratio | heap |\n|---|--:|---|--:|--:|")
    works: dict[str, Callable[[], None]] = {"tensor": one_tensor, "images": images, "model": model}
    works |= {dtype: partial(embeddings, dtype) for dtype in DTYPES}
    for name in sys.argv[1:] or works:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            works[name]()
