"""An output of several files on a disk, whose writer is killed in the middle of its commit."""

import os
import subprocess
from pathlib import Path

import numpy as np
import safetensors.numpy as st
from conftest import BUILT, tensorwire

COMMAND = BUILT / "tensorwire"


def test_a_killed_commit_never_reads_as_a_mix_and_the_next_run_mends_it():
    for value in 1, 2:
        st.save_file({f"t{n}": np.full(2, value, "f4") for n in range(300)}, f"{value}.safetensors")
    os.mkdir("m")
    output, mark = (
        ["-o", "m/m.safetensors", "--max-shard-size=8"],
        Path("m/m.safetensors.unfinished"),
    )
    refusals = 0
    for polls in 1, 100, 300, 1000:
        tensorwire("convert", "1.safetensors", *output)
        tensorwire("diff", "1.safetensors", "m")
        with subprocess.Popen([COMMAND, "convert", "2.safetensors", *output]) as writer:
            while polls and writer.poll() is None:
                polls -= mark.exists()
            writer.kill()
        for input in ["m"], sorted(map(str, Path("m").glob("m-*"))):
            done = subprocess.run(
                [COMMAND, "convert", *input, "-o", "read.npz"], capture_output=True
            )
            refusals += done.returncode != 0
            if done.returncode == 0:
                with np.load("read.npz") as arrays:
                    assert len(arrays) in [1, 300] and len({one[0] for one in arrays.values()}) == 1
    assert refusals


def test_parallel_runs_write_the_schemas_into_one_folder():
    runs = [subprocess.Popen([COMMAND, "schema", "-o", "new/schemas"]) for _ in range(8)]
    assert [run.wait() for run in runs] == [0] * 8
    assert sorted(os.listdir("new/schemas")) == ["bundle.fbs", "tensor.fbs"]
