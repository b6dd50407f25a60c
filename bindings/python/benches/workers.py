"""Rounds a folder of 1 GiB to bf16 on a local Ray, with one worker and with two, and without Ray.

usage, with a release build installed: scripts/offline python workers.py
"""

import os
import runpy
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import ray
import tensorwire as tw

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "round_folder.py"


def cpu_ticks() -> Counter[str]:
    """What the driver, Ray's workers and Ray's services have used so far. It needs Linux."""
    used: Counter[str] = Counter()
    for process in Path("/proc").glob("[0-9]*"):
        try:
            command, stat = (process / "cmdline").read_text(), (process / "stat").read_text()
        except OSError:
            continue
        ticks = sum(map(int, stat.rsplit(")", 1)[1].split()[11:13]))
        if int(process.name) == os.getpid():
            used["driver"] += ticks
        elif command.startswith(("ray::IDLE", "ray::Read", "ray::Map", "ray::Write")):
            used["tasks"] += ticks
        elif command.startswith("ray::") or "/ray/" in command:
            used["services"] += ticks
    return used


def with_ray(workers: int, source: Path) -> None:
    ray.init(
        address="local", num_cpus=workers, include_dashboard=False, _node_ip_address="127.0.0.1"
    )
    round_folder, runs = runpy.run_path(str(EXAMPLE))["round_folder"], []
    for _ in range(4):
        with tempfile.TemporaryDirectory() as target:
            start, before = time.perf_counter(), cpu_ticks()
            round_folder(source, target)
            runs.append((time.perf_counter() - start, cpu_ticks() - before))
            assert tw.diff(tw.open(target), tw.open(source), rtol=0.004) == []
    ray.shutdown()
    seconds, used = min(runs, key=lambda run: run[0])
    cpu = ", ".join(
        f"{who} {ticks / os.sysconf('SC_CLK_TCK'):.1f} s" for who, ticks in used.items()
    )
    print(f"{workers} worker(s): {seconds:.1f} s; CPU: {cpu}")


def without_ray(source: Path) -> None:
    """This is the command's own code, on one thread."""
    runs = []
    for _ in range(4):
        with tempfile.TemporaryDirectory() as target:
            start, before = time.perf_counter(), time.process_time()
            tw.convert(source, Path(target, "all.safetensors"), cast_floats="bf16", round=True)
            runs.append((time.perf_counter() - start, time.process_time() - before))
    print("convert: {:.1f} s; CPU: {:.1f} s".format(*min(runs)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_worker_niceness="0", HOME=home)
        array = np.random.default_rng(1).random((2048, 2048), np.float32)
        for number in range(64):
            tw.save(Path(folder, f"{number}.safetensors"), {f"t{number}": array})
        without_ray(Path(folder))
        for workers in 1, 2:
            with_ray(workers, Path(folder))
