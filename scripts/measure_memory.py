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
from measuring import noise, peak_heap_mib, tensorwire
from safetensors.numpy import save_file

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
    ("a bundle of 1 GiB", "convert in.fbb -o out.tensor", ""),
    ("a JSON file of 500 MB", "convert in.json -o out.npy", ""),
    ("a checkpoint with 256 MiB of bf16 and of i8, to Parquet", "convert w.fbb -o out.parquet", ""),
    ("that Parquet file, to safetensors", "convert w.parquet -o out.safetensors", ""),
    ("5,000 columns of Parquet, to Parquet", "convert wider.parquet -o out.parquet", ""),
    ("600 MB of shared prefixes in Parquet", "convert deltas.parquet -o out.fb", ""),
    ("100 KB of metadata on 5,000 tensors", "convert labelled.fbb -o out.fbb", ""),
    ("a million rows, unstacked to Arrow", "convert rows.npy --unstack -o out.arrow", ""),
    ("a million tensors, stacked", "convert rows.compact --stack -o out.npy", ""),
    ("a string of 100 MiB, Parquet to JSON", "convert long.parquet -o out.json", ""),
    ("the same, JSON to npy", "convert long.json -o out.npy", ""),
    ("the same, npy to Parquet", "convert long.npy -o out.parquet", ""),
]


def write_wide(column: pa.Array, path: str) -> None:
    pq.write_table(pa.table({f"c{number}": column for number in range(500)}), path)


def write_awkward() -> None:
    """Inputs whose rows, strings or headers are large beside the rest."""
    steps = ["in.npy --slice :16384 -o in.fbb", "in.npy --slice :3000 -o in.json"]
    np.savez("w.npz", a=np.ones((8192, 16384), "f2"), b=np.ones(1 << 28, "i1"))
    steps += ["w.npz --cast-floats bf16 -o w.fbb", "w.fbb -o w.parquet"]
    pq.write_table(pa.table({f"c{n}": noise(20_000) for n in range(5000)}), "wider.parquet")
    deltas = pa.table({"t": ["x" * 100_000] * 6000})
    pq.write_table(
        deltas, "deltas.parquet", use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"
    )
    tensors = {f"t{number}": noise(1) for number in range(5000)}
    save_file(tensors, "labelled.safetensors", {"config": "x" * 100_000})
    np.save("rows.npy", noise(1_000_000, 16))
    steps += ["labelled.safetensors -o labelled.fbb", "rows.npy --unstack -o rows.compact"]
    pq.write_table(pa.table({"t": ["some text\n" * (10 << 20)]}), "long.parquet")
    for step in [*steps, "long.parquet -o long.json", "long.parquet -o long.npy"]:
        tensorwire("convert", *step.split())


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
        write_awkward()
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
