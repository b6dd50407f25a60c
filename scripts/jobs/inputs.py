"""The jobs' inputs, as peers write them. Most have about 1 GiB."""

import runpy
import subprocess
from pathlib import Path

import gguf
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import xarray as xr
from measuring import noise, tensorwire
from safetensors.torch import save_file

ROOT = Path(__file__).resolve().parents[2]
SCHEMA = ROOT / "samples" / "request.fbs"
ROWS, WIDTH, PARTS = 25_000, 256, 16


def checkpoints() -> None:
    torch.manual_seed(1)
    weights = {f"layers.{n}.weight": torch.randn(2048, 2048) / 50 for n in range(64)}
    save_file(weights, "model.safetensors")
    torch.save(weights, "model.pt")
    save_file({name: one.bfloat16() for name, one in weights.items()}, "half.safetensors")


def quantized() -> None:
    makers = runpy.run_path(str(ROOT / "tests" / "interop" / "heavy" / "model_files.py"))
    kind = gguf.GGMLQuantizationType.Q4_K
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    # Small bytes keep every scale finite.
    blocks = np.random.default_rng(1).integers(32, 64, (2048, 2048 // elements * size), np.uint8)
    makers["save_gguf"]("model.gguf", {f"blk.{n}.weight": (blocks, kind) for n in range(64)})


def events() -> None:
    """The embedding is a third of the bytes. The rest is text, times and numbers with nulls."""
    random = np.random.default_rng(1)
    letters = random.integers(97, 123, ROWS * 1900, np.uint8)
    offsets = np.arange(ROWS + 1, dtype=np.int32) * 1900
    columns = {
        "id": np.arange(ROWS),
        "embedding": pa.FixedSizeListArray.from_arrays(noise(ROWS * WIDTH), WIDTH),
        "text": pa.StringArray.from_buffers(ROWS, pa.py_buffer(offsets), pa.py_buffer(letters)),
        "seen": random.integers(0, 1 << 50, ROWS).astype("M8[us]"),
    }
    for n in range(16):
        columns[f"score{n}"] = pa.array(random.random(ROWS), mask=random.random(ROWS) < 0.1)
    Path("events").mkdir()
    for part in range(PARTS):
        pq.write_table(pa.table(columns), f"events/part-{part:02}.parquet")


def weather() -> None:
    """Temperatures with two decimals, deflated, with a chunk for each hour."""
    hours, axes = np.arange(256), ("time", "lat", "lon")
    values = (noise(256, 1024, 1024) * 4).round(2) + 280
    coordinates = {"time": hours, "lat": np.arange(1024.0), "lon": np.arange(1024.0)}
    encoding = {"t": {"zlib": True, "complevel": 1, "chunksizes": (1, 1024, 1024)}}
    xr.Dataset({"t": (axes, values)}, coordinates).to_netcdf("weather.nc", encoding=encoding)


def vectors() -> None:
    with h5py.File("vectors.hdf5", "w") as file:
        file["train"] = noise(1 << 20, WIDTH)


def log() -> None:
    """200,000 messages of 1 KiB, and flatc's Python for them."""
    np.savez("requests.npz", id=np.arange(200_000, dtype="u8"), image=noise(200_000, 14, 16))
    message = ["--to", "flatbuffer-message", "--schema", str(SCHEMA), "--size-prefixed"]
    rows = ["--unstack", "--max-header-bytes", "1GiB"]
    tensorwire("convert", "requests.npz", *rows, "-o", "log.bin", *message)
    flatc = [str(ROOT / "target/flatbuffers/bin/flatc"), "--python", "--gen-all", "--gen-onefile"]
    subprocess.run([*flatc, "--no-warnings", "-I", ROOT / "schema", SCHEMA], check=True)
