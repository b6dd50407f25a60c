"""Runs the benchmark's casts and permutations, gives numpy and PyTorch the same cases on one
thread, and prints all three in memcpys.

usage: "$(scripts/heavy-peer python)/bin/python" scripts/measure_kernels.py
"""

import json
import re
import statistics
import subprocess
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import torch

ROOT = Path(__file__).resolve().parent.parent
CELLS = 4 << 20
WORKS = {
    "casts of": "casts of 4M elements",
    "permutations": "permutations of 200 MB of f32",
    "of models": "layouts of models",
}
DTYPES = {"f64": "float64", "f32": "float32", "f16": "float16", "bf16": "bfloat16"}
DTYPES |= {"f8e4m3fn": "float8_e4m3fn", "i64": "int64", "i32": "int32", "u8": "uint8"}


def our_cases(word: str) -> list[tuple[str, float]]:
    command = ["cargo", "bench", "--quiet", "--bench", "peers", "--", word]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stderr
    return [
        (case, float(ratio)) for case, ratio in re.findall(r"^(.* to .*): (.*)$", printed, re.M)
    ]


def numpy_type(dtype: str) -> Any:
    return getattr(ml_dtypes, DTYPES[dtype], DTYPES[dtype])


def shared_with_torch(array: Any, dtype: str) -> Any:
    return torch.from_numpy(array.view("u1")).view(getattr(torch, DTYPES[dtype]))


def peers_in_memcpys(case: str) -> list[float]:
    """The peers don't check or round as we do: they make their plain copy into a reused buffer."""
    if cast := re.fullmatch(r"(\w+) to (\w+), \w+", case):
        (old, new), shape, order = cast.groups(), [CELLS], [0]
    else:
        old = new = case.split()[0]
        shape, order = map(json.loads, re.findall(r"\[.*?\]", case))
    source = np.random.default_rng(1).integers(0, 100, shape, "u1").astype(numpy_type(old))
    target = np.ones([shape[axis] for axis in order], numpy_type(new))
    torch_source, torch_target = shared_with_torch(source, old), shared_with_torch(target, new)
    wide, other = (np.ones(max(source.nbytes, target.nbytes), "u1") for _ in range(2))
    works: list[Callable[[], object]] = [
        lambda: np.copyto(other, wide),
        lambda: np.copyto(target, source.transpose(order), casting="unsafe"),
        lambda: torch_target.copy_(torch_source.permute(order)),
    ]
    memcpy, *peers = (statistics.median(timeit.repeat(work, number=1, repeat=3)) for work in works)
    return [seconds / memcpy for seconds in peers]


def main() -> None:
    torch.set_num_threads(1)
    print("| work | cases | tensorwire | numpy | PyTorch | our worst |\n|---|--:|--:|--:|--:|---|")
    for word, work in WORKS.items():
        cases = our_cases(word)
        sides = list(zip(*([ours, *peers_in_memcpys(case)] for case, ours in cases), strict=True))
        means = [statistics.geometric_mean(side) for side in sides]
        shown = [f"{mean:.2f}, {max(side):.1f}" for mean, side in zip(means, sides, strict=True)]
        worst, _ = max(cases, key=lambda case: case[1])
        print(f"| {work} | {len(cases)} | {' | '.join(shown)} | {worst} |", flush=True)


if __name__ == "__main__":
    main()
