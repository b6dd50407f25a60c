"""Times whole jobs on one processor and on two, and finds their heap under each budget.

usage: scripts/peers python scripts/measure_threads.py FOLDER [--heap] [--before OLDER_COMMAND]
FOLDER should be in memory, and have 6 GiB free. Build the command with --release first.
"""

import argparse
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measuring import MIB, TENSORWIRE, best_seconds, peak_heap_mib, tensorwire

ROWS, COLUMNS = 1 << 17, 1024

JOBS = {
    "cast to f8": "convert a.npy -o out.safetensors --cast f8e4m3fn --saturate",
    "cast 256 tensors to bf16": "convert many.safetensors -o out.safetensors --cast bf16 --round",
    "transpose": "convert a.npy -o out.safetensors --transpose 1,0",
    "stack 256 files, and cast": "convert files -o out.npy --stack --cast f16 --round",
    "read Parquet, Zstandard": "convert a.parquet -o out.npy",
    "read Parquet, one row group": "convert one.parquet -o out.npy",
    "read Arrow, Zstandard": "convert a.arrow -o out.npy",
    "read npz, deflated": "convert many.npz -o out.safetensors",
    "read Zarr": "convert a.zarr -o out.npy",
    "write Parquet": "convert a.npy -o out.parquet",
    "write Parquet, Zstandard": "convert a.npy -o out.parquet --compression zstd",
    "write Arrow, Zstandard": "convert a.npy -o out.arrow --compression zstd",
    "write npz, deflated": "convert a.npy --slice :8192 -o out.npz --compression deflate",
    "write Zarr": "convert a.npy -o out.zarr",
    "write JSON": "convert a.npy --slice :16384 -o out.json",
    "statistics": "inspect a.npy --stats",
    "digests of 256 tensors": "inspect many.safetensors --digest",
    "compare within a tolerance": "diff a.npy a.parquet --atol 0.1",
}


def make_inputs() -> None:
    """512 MiB of f32, with few enough distinct values to be worth compressing."""
    values = np.random.default_rng(1).integers(0, 4096, (ROWS, COLUMNS)).astype("f4") / 64
    np.save("a.npy", values)
    os.makedirs("files", exist_ok=True)
    for number, part in enumerate(np.split(values, 256)):
        np.save(f"files/{number}.npy", part)
    tensorwire("convert", "files", "-o", "many.safetensors")
    tensorwire("convert", "files", "-o", "many.npz", "--compression", "deflate")
    tensorwire("convert", "a.npy", "-o", "a.zarr")
    for name in "a.parquet", "a.arrow":
        tensorwire("convert", "a.npy", "-o", name, "--compression", "zstd")
    column = pa.FixedSizeListArray.from_arrays(values.ravel(), COLUMNS)
    pq.write_table(pa.table({"a": column}), "one.parquet", compression="zstd", use_dictionary=False)


def clear() -> None:
    for path in Path().glob("out.*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def on(processors: int, command: str, job: str) -> Callable[[], object]:
    arguments = ["taskset", "-c", f"0-{processors - 1}", command, *job.split()]
    return lambda: subprocess.run(arguments, capture_output=True, check=True)


def report_times(before: str | None) -> None:
    print("| job | one | two | gain | serial | on 16, predicted | on 64 | before: one | two |")
    for name, job in JOBS.items():
        commands = [TENSORWIRE, *([before] if before else [])]
        works = [on(processors, command, job) for command in commands for processors in (1, 2)]
        one, two, *older = best_seconds(works, clear, rounds=3)
        serial = min(1.0, max(0.0, 2 * two / one - 1))
        gains = [f"{1 / (serial + (1 - serial) / count):.0f}x" for count in (16, 64)]
        cells = [name, f"{one:.2f} s", f"{two:.2f} s", f"{one / two:.2f}x", f"{serial:.0%}", *gains]
        print("|", " | ".join([*cells, *(f"{seconds:.2f} s" for seconds in older)]), "|")


def report_heap() -> None:
    settings = [(memory, threads) for memory in (16, 128) for threads in (1, 2, 64)]
    print("| job |", " | ".join(f"{memory} MiB, {threads}" for memory, threads in settings), "|")
    for name, job in JOBS.items():
        peaks = []
        for memory, threads in settings:
            clear()
            options = "--memory", str(memory * MIB), "--threads", str(threads)
            peaks.append(f"{peak_heap_mib(*job.split(), *options):.0f}")
        print(f"| {name} |", " | ".join(peaks), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--heap", action="store_true")
    parser.add_argument("--before")
    asked = parser.parse_args()
    os.chdir(asked.folder)
    if not Path("one.parquet").exists():
        make_inputs()
    report_heap() if asked.heap else report_times(asked.before)
    clear()
