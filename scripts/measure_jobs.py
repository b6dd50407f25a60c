"""Times ten whole jobs beside the tools that users would otherwise pick, and draws docs/speed.svg.

usage: "$(scripts/heavy-peer python)/bin/python" scripts/measure_jobs.py FOLDER [PEER_FUNCTION...]
FOLDER should be in memory, and have 5 GiB free. Build the command with --release first.
"""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from chart import bars
from jobs import inputs
from measuring import TENSORWIRE, memory_mib, tensorwire

ROUNDS = 3
SCRIPTS = Path(__file__).resolve().parent


class Job(NamedTuple):
    title: str
    make_input: Callable[[], None]
    command: str
    peer: str
    #: Its name in jobs/peers.py.
    function: str


JOBS = [
    Job(
        "a FlatBuffers log to Parquet",
        inputs.log,
        f"convert log.bin --schema {inputs.SCHEMA} --size-prefixed --stack -o ours.parquet",
        "flatc, pyarrow",
        "log",
    ),
    Job(
        "halve a checkpoint",
        inputs.checkpoints,
        "convert model.safetensors --cast bf16 --round -o ours.safetensors",
        "PyTorch",
        "halve",
    ),
    Job(
        "PyTorch to safetensors",
        inputs.checkpoints,
        "convert model.pt -o ours.safetensors",
        "PyTorch",
        "unpickle",
    ),
    Job(
        "compare two checkpoints",
        inputs.checkpoints,
        "diff model.safetensors half.safetensors --rtol 0.01",
        "PyTorch",
        "compare",
    ),
    Job(
        "a checkpoint's statistics",
        inputs.checkpoints,
        "inspect model.safetensors --stats",
        "PyTorch",
        "statistics",
    ),
    Job(
        "dequantize GGUF",
        inputs.quantized,
        "convert model.gguf --dequantize -o ours.safetensors",
        "gguf",
        "dequantize",
    ),
    Job(
        "round one column of a table",
        inputs.events,
        "convert events --only embedding --cast f16 --round -o ours/",
        "polars",
        "round_column",
    ),
    Job(
        "one column of a table to npy",
        inputs.events,
        "convert events --select embedding -o ours.npy",
        "polars",
        "collect_column",
    ),
    Job(
        "HDF5 vectors to Parquet",
        inputs.vectors,
        "convert vectors.hdf5 --columns list -o ours.parquet",
        "h5py, polars",
        "search_vectors",
    ),
    Job(
        "a time range of NetCDF to Zarr",
        inputs.weather,
        "convert weather.nc --slice time=64:192 -o ours.zarr",
        "xarray",
        "time_range",
    ),
]


def remove(pattern: str) -> None:
    for path in Path().glob(pattern):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def run(command: list[str]) -> tuple[float, float, list[str]]:
    """Its seconds, the peak of its anonymous memory in MiB, and the words that it prints."""
    environment, peak = os.environ | {"PYTHONPATH": str(SCRIPTS)}, 0.0
    with tempfile.TemporaryFile("w+") as printed:
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=printed, env=environment) as child:
            while child.poll() is None:
                peak = max(peak, memory_mib(child.pid, "RssAnon"))
                time.sleep(0.003)
        seconds = time.perf_counter() - start
        if child.returncode:
            raise SystemExit(f"{command} has failed")
        printed.seek(0)
        return seconds, peak, printed.read().split()


def ours(job: Job) -> tuple[float, float]:
    remove("ours*")
    return run([TENSORWIRE, *job.command.split()])[:2]


def theirs(job: Job) -> tuple[float, float]:
    """A peer pays neither the time nor the memory of Python's start and its imports."""
    remove("peer*")
    _, peak, (imports, seconds) = run([sys.executable, "-m", "jobs.peers", job.function])
    return float(seconds), peak - float(imports)


def measure(job: Job) -> float:
    own_runs, peer_runs = zip(*((ours(job), theirs(job)) for _ in range(ROUNDS)), strict=True)
    for output in Path().glob("ours*"):
        tensorwire("diff", output, output.with_stem("peer"), *comparable(job))
    (own, own_heap), (peer, peer_heap) = min(own_runs), min(peer_runs)
    cells = [job.title, f"{own:.2f} s", f"{job.peer}, {peer:.2f} s", f"{peer / own:.1f}x"]
    print("|", " | ".join([*cells, f"{own_heap:.0f} MiB", f"{peer_heap:.0f} MiB"]), "|", flush=True)
    remove("ours*")
    remove("peer*")
    return float(peer / own)


def comparable(job: Job) -> list[str]:
    """`diff` reads only tensors, and this table has times and nulls too."""
    return ["--select", "embedding", "--select", "text"] if job.function == "round_column" else []


def main(folder: str, *functions: str) -> None:
    print("| job | time | beside | as fast | heap | the peer's |\n|---|--:|---|--:|--:|--:|")
    chosen = [job for job in JOBS if not functions or job.function in functions]
    gains: dict[str, float] = {}
    for make_input, jobs in itertools.groupby(chosen, lambda job: job.make_input):
        with tempfile.TemporaryDirectory(dir=folder) as own_folder:
            os.chdir(own_folder)
            make_input()
            gains |= {f"{job.title} ({job.peer})": measure(job) for job in jobs}
    if not functions:
        title = "How many times as fast as the usual tool, on two processors"
        (SCRIPTS.parent / "docs" / "speed.svg").write_text(bars(title, gains))


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]), *sys.argv[2:])
