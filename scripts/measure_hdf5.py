"""Times HDF5 to npy beside cp and h5py, and counts the requests for a listing.

usage: target/peer-python/bin/python scripts/measure_hdf5.py FOLDER [--command PATH] [--mib SIZE]
FOLDER should be in memory, and have 3 GiB free. Build the command with --release first.
"""

import argparse
import importlib
import os
import subprocess
import sys
from pathlib import Path

import h5py
import measuring
import numpy as np
from measuring import MIB, best_seconds, peak_heap_mib, tensorwire

ROUNDS = 5


def clear() -> None:
    Path("out.npy").unlink(missing_ok=True)


def with_h5py() -> None:
    with h5py.File("a.h5") as file:
        np.save("out.npy", file["x"][()])


def with_cp() -> None:
    subprocess.run(["cp", "--reflink=never", "a.h5", "out.npy"], check=True)


def time_conversions(mib: int) -> None:
    """The values have few enough bits to be worth compressing. A chunk has 1 MiB."""
    values = np.random.default_rng(1).integers(0, 4096, (256 * mib, 1024), "i2").astype("f4") / 64
    job = ["convert", "a.h5", "-o", "out.npy", "--threads", "2"]
    deflated = {"chunks": (256, 1024), "compression": "gzip", "shuffle": True}
    for name, options, peer in [("contiguous", {}, with_cp), ("deflated", deflated, with_h5py)]:
        with h5py.File("a.h5", "w") as file:
            file.create_dataset("x", data=values, **options)
        ours, theirs = best_seconds([lambda: tensorwire(*job), peer], clear, ROUNDS)
        heap = peak_heap_mib(*job)
        if not np.array_equal(np.load("out.npy", mmap_mode="r"), values):
            raise SystemExit(f"the {name} values are wrong")
        beside = f"{theirs:.2f} s {peer.__name__.replace('_', ' ')}"
        print(f"{name}: {ours:.2f} s in {heap:.0f} MiB, {beside}; a ratio of {ours / theirs:.2f}")


def count_requests(libver: str, length: int) -> None:
    with h5py.File("a.h5", "w", libver=libver) as file:
        for number in range(2000):
            file[f"demo_{number}"] = np.zeros(length, "f4")
    with importlib.import_module("servers").Web() as web:
        web.files["a.h5"] = data = Path("a.h5").read_bytes()
        listing = [measuring.TENSORWIRE, "inspect", f"{web.url}/a.h5"]
        subprocess.run(listing, stdout=subprocess.DEVNULL, check=True)
        fetched = f"{len(web.requests)} requests for {web.sent / MIB:.1f} MiB"
        print(f"2,000 datasets in {len(data) / MIB:.1f} MiB, {libver}: {fetched}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--command", type=Path, default=measuring.TENSORWIRE)
    parser.add_argument("--mib", type=int, default=1024)
    arguments = parser.parse_args()
    measuring.TENSORWIRE = str(arguments.command.resolve())
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "remote"))
    os.chdir(arguments.folder)
    time_conversions(arguments.mib)
    for libver in "earliest", "latest":
        for length in 10, 2000, 20_000, 128 * arguments.mib:
            count_requests(libver, length)
    clear()
    os.remove("a.h5")


if __name__ == "__main__":
    main()
