"""What the measuring scripts share. They need Linux."""

from pathlib import Path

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


def noise(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(1).random(shape, dtype=np.float32)


def message(array: NDArray[np.float32]) -> bytes:
    out = pa.BufferOutputStream()
    pa.ipc.write_tensor(pa.Tensor.from_numpy(array), out)
    return bytes(out.getvalue())


def write_message(array: NDArray[np.float32], path: Path) -> None:
    with pa.OSFile(str(path), "wb") as out:
        pa.ipc.write_tensor(pa.Tensor.from_numpy(array), out)
