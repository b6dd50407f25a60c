import numpy as np
import pytest


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def noise(dtype, *shape):
    """Any bits, so NaNs with payloads too."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    cells = np.frombuffer(bytearray(np.random.default_rng(7).bytes(size)), "u1")
    return (cells & 1 if np.dtype(dtype) == bool else cells).view(dtype).reshape(shape)


def assert_same(actual, expected):
    actual = np.asarray(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()
