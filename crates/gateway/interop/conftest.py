import io
import re
import time

import numpy as np
import pytest
import serving

NPY = "application/x-npy"


def npy(array):
    out = io.BytesIO()
    np.save(out, array)
    return out.getvalue()


def noise(dtype, *shape):
    """Any bits, so NaNs with payloads too."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    cells = np.frombuffer(np.random.default_rng(7).bytes(size), "u1")
    return (cells & 1 if np.dtype(dtype) == bool else cells).view(dtype).reshape(shape)


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def metric(gateway, name):
    text = gateway.ask("/metrics").body.decode()
    return sum(map(float, re.findall(rf"^tensorwire_{name}\S* (\S+)$", text, re.MULTILINE)))


def eventually(is_so):
    deadline = time.monotonic() + 20
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="session")
def triton(tmp_path_factory):
    with serving.triton(tmp_path_factory.mktemp("models")) as server:
        yield server
