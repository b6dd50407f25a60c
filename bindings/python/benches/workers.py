"""Converts folders on a local Ray, with one worker and with two, and without Ray.

usage, with a release build installed: scripts/offline python workers.py
"""

import os
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import ray
import tensorwire as tw
import tensorwire.ray
from tensorwire._native import SharedConversion

#: Each job's input and options. The first is bound by memory, the second by the processor.
JOBS: dict[str, tuple[str, dict[str, Any]]] = {
    "round 1 GiB of weights": ("weights", {"cast_floats": "bf16", "round": True}),
    "compress 512 MiB of tables": ("tables", {"compression": "deflate"}),
}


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
        elif command.startswith(("ray::IDLE", "ray::run")):
            used["tasks"] += ticks
        elif command.startswith("ray::") or "/ray/" in command:
            used["services"] += ticks
    return used


def measure(name: str, convert: Callable[..., None]) -> None:
    for job, (source, options) in JOBS.items():
        runs = []
        for _ in range(4):
            start, before = time.perf_counter(), cpu_ticks()
            convert(source, "out/", **options)
            runs.append((time.perf_counter() - start, cpu_ticks() - before))
            shutil.rmtree("out")
        seconds, used = min(runs, key=lambda run: run[0])
        cpu = (f"{who} {ticks / os.sysconf('SC_CLK_TCK'):.2f} s" for who, ticks in used.items())
        print(f"{job}, {name}: {seconds:.2f} s; CPU: {', '.join(cpu)}")


def measure_driver(parts: int) -> None:
    """What the driver does alone: the plan before the tasks, and the commit after them."""
    tw.save("part.parquet", {"id": np.arange(10), "embedding": np.ones((10, 8), "f4")})
    for number in range(parts):
        os.makedirs(f"many/day={number // 100}", exist_ok=True)
        shutil.copy("part.parquet", f"many/day={number // 100}/{number}.parquet")
    places = [os.path.abspath("many")], os.path.abspath("out") + "/", "id"
    conversion = SharedConversion(*places, only="embedding", cast="f16")
    start = time.perf_counter()
    tasks, commit = conversion.plan(parts, 1)
    planned = time.perf_counter() - start
    staged = [file for task in tasks for file in conversion.run(task)[0]]
    start = time.perf_counter()
    commit.commit(staged)
    commit.clean_up()
    print(f"{parts} parts: plan {planned:.2f} s, commit {time.perf_counter() - start:.2f} s")
    shutil.rmtree("out")

    start, before = time.perf_counter(), cpu_ticks()
    size = os.path.getsize("part.parquet")
    tw.ray.convert("many", "out/", only="embedding", cast="f16", task_bytes=size)
    driver = (cpu_ticks() - before)["driver"] / os.sysconf("SC_CLK_TCK")
    print(f"a task for each: {time.perf_counter() - start:.1f} s; CPU of the driver {driver:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_worker_niceness="0", HOME=folder)
        os.chdir(folder)
        os.mkdir("weights")
        os.mkdir("tables")
        array = np.random.default_rng(1).random((2048, 2048), np.float32)
        for number in range(64):
            tw.save(f"weights/{number}.safetensors", {f"t{number}": array})
        for number in range(32):
            tw.save(f"tables/{number}.parquet", {"embedding": array})
        measure("the command's code on one thread", tw.convert)
        for workers in 1, 2:
            ray.shutdown()
            local: dict[str, Any] = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}
            ray.init(address="local", num_cpus=workers, **local)
            measure(f"{workers} worker(s)", tw.ray.convert)
        measure_driver(10_000)
