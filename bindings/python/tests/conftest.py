import os
import signal
import uuid

import numpy as np
import pytest
import tensorwire as tw

# A shell starts a background job with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
#: The formats that are written as one file, each with a dtype that it holds.
AS_BYTES = {
    format: {"ivecs": "i4", "bvecs": "u1"}.get(format, "f4")
    for format in tw.formats()
    if format not in ["onnx-model", "gguf", "tflite", "hdf5", "png", "zarr", "flatbuffer-message"]
}


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def bucket():
    """A folder of its own in MinIO."""
    assert "TENSORWIRE_TEST_BUCKET" in os.environ, "use scripts/with-minio"
    return f"{os.environ['TENSORWIRE_TEST_BUCKET']}/{uuid.uuid4().hex}"


def ray_environment(tmp_path_factory):
    assert "TENSORWIRE_TEST_BUCKET" in os.environ, "use scripts/with-minio, which has no network"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    home = str(tmp_path_factory.mktemp("home"))
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_worker_niceness="0", HOME=home)


def noise(dtype, *shape):
    """Any bits, so NaNs with payloads too."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    cells = np.frombuffer(bytearray(np.random.default_rng(7).bytes(size)), "u1")
    return (cells & 1 if np.dtype(dtype) == bool else cells).view(dtype).reshape(shape)


def assert_same(actual, expected):
    actual = np.asarray(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()
