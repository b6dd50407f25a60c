"""What the measuring scripts share. They need Linux."""

import random
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

RELEASE = Path(__file__).resolve().parent.parent / "target" / "release"
TENSORWIRE = str(RELEASE / "tensorwire")
MIB, GIB = 1 << 20, 1 << 30


def memory_mib(pid: int, field: str) -> float:
    """A field of the process's status, such as VmHWM; 0 once it has ended."""
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith(f"{field}:"):
            return int(line.split()[1]) / 1024
    return 0.0


def peak_heap_mib(*arguments: str | Path, stdin: IO[bytes] | None = None) -> float:
    """The most anonymous memory seen in the command, which leaves out a mapped input's pages."""
    peak = 0.0
    with subprocess.Popen(
        [TENSORWIRE, *arguments], stdin=stdin, stdout=subprocess.DEVNULL
    ) as child:
        while child.poll() is None:
            peak = max(peak, memory_mib(child.pid, "RssAnon"))
    if child.returncode:
        raise SystemExit(f"{arguments} has failed")
    return peak


def tensorwire(*arguments: str | Path) -> None:
    done = subprocess.run([TENSORWIRE, *arguments], stderr=subprocess.PIPE, text=True)
    if done.returncode:
        raise SystemExit(f"{arguments} has failed: {done.stderr}")


def best_seconds(
    works: Sequence[Callable[[], object]], clear: Callable[[], object], rounds: int
) -> list[float]:
    """In a virtual machine, a run that needs fresh pages may take many times as long. That hits
    whichever follows a pause, so the order is shuffled, and the best run of each counts."""
    samples: list[list[float]] = [[] for _ in works]
    turns, shuffler = list(zip(works, samples, strict=True)), random.Random(1)
    for _ in range(rounds):
        for work, own in shuffler.sample(turns, len(turns)):
            clear()
            start = time.perf_counter()
            work()
            own.append(time.perf_counter() - start)
    return [min(own) for own in samples]


def noise(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(1).random(shape, dtype=np.float32)


def message(array: NDArray[np.float32]) -> bytes:
    out = pa.BufferOutputStream()
    pa.ipc.write_tensor(pa.Tensor.from_numpy(array), out)
    return bytes(out.getvalue())


def write_message(array: NDArray[np.float32], path: Path) -> None:
    with pa.OSFile(str(path), "wb") as out:
        pa.ipc.write_tensor(pa.Tensor.from_numpy(array), out)
