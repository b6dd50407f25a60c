"""Rounds a folder of 1 GiB to bf16 on a local Ray, with one worker and with two.

usage, with a release build installed: scripts/offline python workers.py
"""

import os
import runpy
import tempfile
import time
from pathlib import Path

import numpy as np
import ray
import tensorwire as tw

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "round_folder.py"


def best_seconds(workers: int, source: Path) -> float:
    ray.init(
        address="local", num_cpus=workers, include_dashboard=False, _node_ip_address="127.0.0.1"
    )
    round_folder, times = runpy.run_path(str(EXAMPLE))["round_folder"], []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as target:
            start = time.perf_counter()
            round_folder(source, target)
            times.append(time.perf_counter() - start)
            assert tw.diff(tw.open(target), tw.open(source), rtol=0.004) == []
    ray.shutdown()
    return min(times)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_worker_niceness="0", HOME=home)
        array = np.random.default_rng(1).random((2048, 2048), np.float32)
        for number in range(64):
            tw.save(Path(folder, f"{number}.safetensors"), {f"t{number}": array})
        one, two = (best_seconds(workers, Path(folder)) for workers in [1, 2])
        print(f"one worker: {one:.1f} s; two: {two:.1f} s")
