"""Each job as a user of the usual tool would write it.

usage: peers.py JOB
It prints its heap in MiB after the imports, and then the job's seconds.
"""

import os
import runpy
import struct
import sys
import time
from pathlib import Path

import gguf
import h5py
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy
import torch
import xarray as xr
from measuring import memory_mib
from safetensors.torch import load_file, save_file


def halve() -> None:
    weights = load_file("model.safetensors")
    save_file({name: one.bfloat16() for name, one in weights.items()}, "peer.safetensors")


def unpickle() -> None:
    save_file(torch.load("model.pt", weights_only=True), "peer.safetensors")


def compare() -> None:
    a, b = load_file("model.safetensors"), load_file("half.safetensors")
    if not all(torch.allclose(a[name], b[name].float(), atol=0, rtol=0.01) for name in a):
        raise SystemExit("they differ")


def statistics() -> None:
    for one in load_file("model.safetensors").values():
        one.aminmax(), torch.std_mean(one), one.isnan().sum()


def dequantize() -> None:
    tensors = gguf.GGUFReader("model.gguf").tensors
    weights = {one.name: gguf.dequantize(one.data, one.tensor_type) for one in tensors}
    safetensors.numpy.save_file(weights, "peer.safetensors")


def round_column() -> None:
    Path("peer").mkdir()
    for part in sorted(Path("events").iterdir()):
        half = pl.col("embedding").cast(pl.Array(pl.Float16, 256))
        table = pl.scan_parquet(part).with_columns(half)
        table.sink_parquet(Path("peer", part.name), compression="snappy")


def collect_column() -> None:
    np.save("peer.npy", pl.read_parquet("events", columns=["embedding"])["embedding"].to_numpy())


def time_range() -> None:
    with xr.open_dataset("weather.nc") as weather:
        weather.isel(time=slice(64, 192)).to_zarr("peer.zarr", consolidated=False)


def search_vectors() -> None:
    with h5py.File("vectors.hdf5") as file:
        train = file["train"][()]
    pl.DataFrame({"train": train}).write_parquet("peer.parquet", compression="snappy")


def log() -> None:
    request_type = runpy.run_path("request_generated.py")["Request"]
    data, at, ids, images = Path("log.bin").read_bytes(), 0, [], []
    while at < len(data):
        request = request_type.GetRootAs(data, at + 4)
        image = request.Image()
        shape = [image.Shape(axis).Size() for axis in range(image.ShapeLength())]
        ids.append(request.Id())
        images.append(image.CellsAsNumpy().view(np.float32).reshape(shape))
        at += 4 + struct.unpack_from("<I", data, at)[0]
    column = pa.FixedShapeTensorArray.from_numpy_ndarray(np.stack(images))
    pq.write_table(pa.table({"id": pa.array(ids, pa.uint64()), "image": column}), "peer.parquet")


if __name__ == "__main__":
    print(memory_mib(os.getpid(), "RssAnon"))
    start = time.perf_counter()
    globals()[sys.argv[1]]()
    print(time.perf_counter() - start)
