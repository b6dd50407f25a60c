"""Times model files and Zarr beside their peers, which run in this process. It checks each output.

usage: "$(scripts/heavy-peer python)/bin/python" scripts/measure_formats.py [models|zarr|large]
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import tensorstore as ts
import torch
import zarr
from measuring import best_seconds, noise, peak_heap_mib, tensorwire

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests" / "interop" / "heavy"))
makers = __import__("model_files")

ROUNDS = 3
Peers = dict[str, Callable[[], object]]


def clear() -> None:
    for path in Path().glob("out*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def row(work: str, command: str, expected: str, peers: Peers) -> None:
    arguments = ["convert", *command.split()]
    heap = peak_heap_mib(*arguments)
    tensorwire("diff", arguments[-1], expected)
    os.sync()
    works: list[Callable[[], object]] = [partial(tensorwire, *arguments), *peers.values()]
    ours, *theirs = best_seconds(works, clear, ROUNDS)
    beside = "; ".join(f"{peer} {time:.2f} s" for peer, time in zip(peers, theirs, strict=True))
    print(f"| {work} | {ours:.2f} s | {beside} | {heap:.0f} MiB |", flush=True)
    clear()


def models() -> None:
    arrays = {f"w{index:02}": noise(2048, 2048) + index for index in range(64)}
    np.savez("in.npz", allow_pickle=False, **arrays)
    torch.save({name: torch.from_numpy(array) for name, array in arrays.items()}, "in.pt")
    makers.save_gguf("in.gguf", arrays)
    makers.save_tflite(
        "in.tflite", [makers.weight(*item) for item in arrays.items()], is_large=True
    )
    tensorwire("convert", "in.npz", "-o", "in.ptd")
    for path in ["in.pt", "in.gguf", "in.tflite", "in.ptd"]:
        copy = partial(subprocess.run, ["cp", "--reflink=never", path, "out"], check=True)
        row(f"`{path[2:]}` to safetensors", f"{path} -o out.safetensors", "in.npz", {"`cp`": copy})
        os.remove(path)

    def with_gguf(target: str) -> None:
        tensors = gguf.GGUFReader("in.gguf").tensors
        with open(target, "wb") as out:
            for tensor in tensors:
                gguf.dequantize(tensor.data, tensor.tensor_type).tofile(out)

    for kind in (
        gguf.GGMLQuantizationType[name] for name in ["Q8_0", "Q4_0", "Q4_K", "Q6_K", "IQ4_XS"]
    ):
        elements, size = gguf.GGML_QUANT_SIZES[kind]
        # Small bytes keep every scale finite.
        blocks = np.random.default_rng(1).integers(
            32, 64, (2048, 2048 // elements * size), np.uint8
        )
        makers.save_gguf("in.gguf", dict.fromkeys(arrays, (blocks, kind)))
        np.savez(
            "in.npz", allow_pickle=False, **dict.fromkeys(arrays, gguf.dequantize(blocks, kind))
        )
        command = "in.gguf --dequantize -o out.safetensors"
        row(f"{kind.name}, dequantized", command, "in.npz", {"gguf": partial(with_gguf, "out")})


def large() -> None:
    """PyTorch and we read each other's files of over 4 GiB."""
    tensors = {"big": torch.arange(550_000_000), "after": torch.arange(5)}
    torch.save(tensors, "in.pt")
    heap = peak_heap_mib("convert", "in.pt", "-o", "out.pt")
    loaded = torch.load("out.pt", weights_only=True, mmap=True)
    assert all(torch.equal(loaded[name], tensor) for name, tensor in tensors.items())
    print(f"{Path('out.pt').stat().st_size} bytes both ways, in {heap:.0f} MiB")


def arrays() -> None:
    # Smooth values with few digits, as measurements have.
    cube = np.round(noise(256, 1024, 1024) * 100) / np.float32(4)
    np.save("in.npy", cube)
    zstd: Any = {"name": "zstd", "configuration": {"level": 1, "checksum": True}}

    def tensorstore(path: str, chunks: tuple[int, ...] = ()) -> Any:
        kvstore = {"driver": "file", "path": os.path.abspath(path)}
        spec = {"driver": "zarr3", "kvstore": kvstore, "context": {"file_io_sync": False}}
        grid = {"name": "regular", "configuration": {"chunk_shape": chunks}}
        new = {"shape": cube.shape, "data_type": "float32", "chunk_grid": grid, "codecs": [zstd]}
        return ts.open(spec | {"metadata": new if chunks else {}}, create=bool(chunks)).result()

    def writers(
        chunks: tuple[int, ...], ts_input: Callable[[], Any], zarr_input: Callable[[], Any]
    ) -> Peers:
        def with_zarr() -> None:
            array = zarr.create_array(
                "out.zarr", shape=cube.shape, dtype="f4", chunks=chunks, compressors=zstd
            )
            array[...] = zarr_input()

        return {
            "tensorstore": lambda: tensorstore("out.zarr", chunks).write(ts_input()).result(),
            "zarr-python": with_zarr,
        }

    def read_with_tensorstore() -> Any:
        return tensorstore("in.zarr").read().result()

    def read_with_zarr() -> Any:
        return zarr.open_array("in.zarr")[...]

    mapped = partial(np.load, "in.npy", mmap_mode="r")
    row(
        "npy to Zarr",
        "in.npy --chunks 16,256,256 -o out.zarr",
        "in.npy",
        writers((16, 256, 256), mapped, mapped),
    )
    tensorwire("convert", "in.npy", "--chunks", "16,256,256", "-o", "in.zarr")
    readers: Peers = {
        "tensorstore": lambda: np.save("out.npy", read_with_tensorstore()),
        "zarr-python": lambda: np.save("out.npy", read_with_zarr()),
    }
    row("Zarr to npy", "in.zarr -o out.npy", "in.npy", readers)
    for old, new in [
        ((16, 256, 256), (64, 128, 128)),
        ((256, 1024, 4), (1, 1024, 1024)),
        ((1, 1024, 1024), (256, 64, 64)),
    ]:
        tensorwire("convert", "in.npy", "--chunks", str(old), "-o", "in.zarr")
        command = f"in.zarr --chunks {','.join(map(str, new))} -o out.zarr"
        row(
            f"chunks of {list(old)} to {list(new)}",
            command,
            "in.npy",
            writers(new, read_with_tensorstore, read_with_zarr),
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or ["models", "zarr", "large"]:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            {"models": models, "zarr": arrays, "large": large}[name]()
