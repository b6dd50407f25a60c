"""Times the command on 1 GiB beside cp and a numpy program, in a temporary folder.

usage: scripts/peers python scripts/measure_command.py
"""

import filecmp
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
from measuring import TENSORWIRE, memory_mib, noise, write_message

ROUNDS = 11
SIDE = 16384


def with_numpy(source: Path, target: Path) -> None:
    """It runs in this process, so it doesn't pay for starting Python."""
    with pa.memory_map(str(source)) as mapped, open(target, "wb") as out:
        array = pa.ipc.read_tensor(mapped).to_numpy()
        out.write(bytes([1, array.ndim]))
        out.write(b"".join(b"\xfd" + size.to_bytes(2, "big") for size in array.shape))
        out.write(np.ascontiguousarray(array).data)


def command(source: Path, target: Path) -> list[str]:
    return [TENSORWIRE, "convert", str(source), "-o", str(target)]


def peak_heap_mib(source: Path, target: Path) -> float:
    """The most anonymous memory seen, which leaves out the pages of the mapped input."""
    peak = 0.0
    with subprocess.Popen(command(source, target)) as child:
        while child.poll() is None:
            peak = max(peak, memory_mib(child.pid, "RssAnon"))
    return peak


def best_seconds(source: Path, target: Path) -> list[float]:
    """In a virtual machine, a run that needs fresh pages may take many times as long. That hits
    whichever follows a pause, so the order is shuffled, and the best run of each counts."""
    works: list[Callable[[], object]] = [
        lambda: subprocess.run(command(source, target), check=True),
        lambda: subprocess.run(["cp", "--reflink=never", source, target], check=True),
        lambda: subprocess.run(["cp", source, target], check=True),
        lambda: with_numpy(source, target),
    ]
    samples: list[list[float]] = [[] for _ in works]
    turns, shuffler = list(zip(works, samples, strict=True)), random.Random(1)
    for _ in range(ROUNDS):
        for work, own in shuffler.sample(turns, len(turns)):
            target.unlink()
            start = time.perf_counter()
            work()
            own.append(time.perf_counter() - start)
    ours, plain_cp, default_cp, numpy = map(min, samples)
    return [ours, min(plain_cp, default_cp), numpy]


def main() -> None:
    print("| 1 GiB to compact | time | beside `cp` | beside numpy | heap |\n|---|--:|--:|--:|--:|")
    for layout, array in [("row-major", noise(SIDE, SIDE)), ("column-major", noise(SIDE, SIDE).T)]:
        with tempfile.TemporaryDirectory() as folder:
            source, target, expected = (
                Path(folder, name) for name in ["in.tensor", "a.compact", "b"]
            )
            write_message(array, source)
            with_numpy(source, expected)
            heap = peak_heap_mib(source, target)
            if not filecmp.cmp(target, expected, shallow=False):
                raise SystemExit(f"the {layout} output is wrong")
            expected.unlink()
            os.sync()
            ours, cp, numpy = best_seconds(source, target)
        ratios = f"{ours / cp:.2f} | {numpy / ours:.1f}x as fast"
        print(f"| {layout} | {ours:.2f} s | {ratios} | {heap:.0f} MiB |")


if __name__ == "__main__":
    main()
