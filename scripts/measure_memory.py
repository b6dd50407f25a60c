"""Shows that the command handles 2 GiB within its bound on the heap, and fails if it doesn't.

usage: scripts/peers python scripts/measure_memory.py     (needs 16 GiB of temporary disk)
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measuring import noise, peak_heap_mib

BOUND_MIB = 128
# Each has its command, and the file that comes through a pipe.
CASES = [
    ("column-major, to many batches", "convert in.npy --batch-bytes 8MiB -o in.arrows", ""),
    ("a cast", "convert in.npy --cast bf16 --round -o out.safetensors", ""),
    ("column-major, from a pipe", "convert - -o out.compact", "in.npy"),
    ("many batches, joined", "convert in.arrows -o out.tensor", ""),
    (
        "many batches from a pipe, with a cast",
        "convert - --cast f16 --round -o out.fb",
        "in.arrows",
    ),
    ("many batches, transposed", "convert in.arrows --transpose 1,0 -o out.tensor", ""),
    ("to Parquet", "convert in.npy -o out.parquet", ""),
    ("inspect, from a pipe", "inspect - --digest --stats", "in.arrows"),
    ("diff", "diff in.npy in.arrows", ""),
    ("500 columns of Parquet, to Parquet", "convert wide.parquet -o out.parquet", ""),
    ("the same, each transposed", "convert wide.parquet --transpose 1,0 -o out.parquet", ""),
    ("500 columns of strings, to Arrow", "convert text.parquet -o out.arrow", ""),
]


def write_wide(column: pa.Array, path: str) -> None:
    pq.write_table(pa.table({f"c{number}": column for number in range(500)}), path)


def heap_mib(command: str, piped: str) -> float:
    with subprocess.Popen(["cat", piped or os.devnull], stdout=subprocess.PIPE) as producer:
        return peak_heap_mib(*command.split(), stdin=producer.stdout)


def footer_mib(output: Path) -> float:
    """Headers come on top of the bound. Parquet's take 1 KiB for each column of each row group."""
    if output.suffix != ".parquet":
        return 0
    footer = pq.read_metadata(output)
    return float(footer.num_columns * footer.num_row_groups / 1024)


if __name__ == "__main__":
    print("| 2 GiB | heap | bound |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        np.save("in.npy", noise(16384, 32768).T)
        write_wide(pa.FixedSizeListArray.from_arrays(noise(2048 * 512), 512), "wide.parquet")
        write_wide(pa.array([text.tobytes().hex() for text in noise(65536, 8)]), "text.parquet")
        misses = []
        for work, command, piped in CASES:
            peak, outputs = heap_mib(command, piped), list(Path().glob("out.*"))
            bound = BOUND_MIB + sum(map(footer_mib, outputs))
            print(f"| {work} | {peak:.0f} MiB | {bound:.0f} MiB |", flush=True)
            if peak > bound:
                misses.append(work)
            for output in outputs:
                output.unlink()
    if misses:
        raise SystemExit(f"over the bound: {'; '.join(misses)}")
