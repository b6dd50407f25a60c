"""Runs the command and the JavaScript peer on files in a temporary folder."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILT = ROOT / "target" / "debug"
NUMBERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tensorwire(*arguments, status=0):
    done = subprocess.run([BUILT / "tensorwire", *arguments], capture_output=True, text=True)
    assert done.returncode in ([0, 1] if status is None else [status]), done.stderr
    return done.stdout + done.stderr


def convert(source, target, *options):
    tensorwire("convert", source, "-o", target, *options)
    return target


def recipe(marker):
    """Runs the commands of the block of the recipes that has this text."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.DOTALL)
    [block] = [block for block in blocks if marker in block]
    for line in block.replace("\\\n", "").splitlines():
        tensorwire(*shlex.split(line)[1:])


def run_example(name, *arguments):
    return subprocess.check_output([BUILT / "examples" / name, *arguments], text=True)


def javascript(command, path):
    peer = ROOT / "tests" / "interop" / "peer.cjs"
    return json.loads(subprocess.check_output(["node", peer, command, path]) or "null")


def noise(dtype, *shape):
    """Any bits, so NaNs with payloads too."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    cells = np.frombuffer(np.random.default_rng(7).bytes(size), "u1")
    return (cells & 1 if np.dtype(dtype) == bool else cells).view(dtype).reshape(shape)


def saved(array, path="input.npy"):
    np.save(path, array)
    return path


def message(array, names=None):
    out = pa.BufferOutputStream()
    pa.ipc.write_tensor(pa.Tensor.from_numpy(array, dim_names=names), out)
    return out.getvalue().to_pybytes()


def read_message(data):
    return pa.ipc.read_tensor(pa.py_buffer(data))


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()
