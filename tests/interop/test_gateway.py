"""The example service on loopback, with pyarrow as its client."""

import http.client
import subprocess

import numpy as np
import pyarrow as pa
import pytest
from conftest import RELEASE, assert_same, message, noise, read_message
from decthings_api.tensor import DecthingsTensor

TENSOR, COMPACT = "application/x-arrow-tensor", "application/x-compact"
ARRAY = noise("f4", 300, 200)


@pytest.fixture(scope="module")
def post():
    command = [RELEASE / "examples" / "gateway", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        address = server.stdout.readline().split("/")[2]

        def post(body, content_type, accept):
            connection = http.client.HTTPConnection(address, timeout=20)
            connection.request(
                "POST", "/convert", body, {"Content-Type": content_type, "Accept": accept}
            )
            with connection.getresponse() as response:
                return response.status, response.getheader("Content-Type"), response.read()

        yield post
        server.terminate()


def test_it_converts_by_the_headers(post):
    status, kind, compact = post(message(np.asfortranarray(ARRAY)), TENSOR, COMPACT)
    assert (status, kind) == (200, COMPACT)
    assert_same(DecthingsTensor.deserialize(compact)[0].numpy(), ARRAY)
    assert_same(read_message(post(compact, COMPACT, TENSOR)[2]).to_numpy(), ARRAY)

    stream = post(compact, COMPACT, "application/vnd.apache.arrow.stream")[2]
    column = pa.ipc.open_stream(stream).read_all().column(0)
    assert_same(column.chunk(0).to_numpy_ndarray(), ARRAY)


@pytest.mark.parametrize(
    ("accept", "chosen"),
    [("*/*", TENSOR), (f"text/html, {TENSOR};q=0.2, {COMPACT.upper()}; q=0.9", COMPACT)],
)
def test_it_negotiates(post, accept, chosen):
    assert post(message(ARRAY), f"{TENSOR}; charset=binary", accept)[:2] == (200, chosen)


@pytest.mark.parametrize(
    ("body", "content_type", "accept", "status", "words"),
    [
        pytest.param(message(ARRAY)[:-1], TENSOR, COMPACT, 400, "truncated", id="cut"),
        pytest.param(b"\x63" + bytes(1 << 20), COMPACT, TENSOR, 400, "tag 99", id="damaged"),
        pytest.param(b"", COMPACT, TENSOR, 400, "no tensor", id="empty"),
        pytest.param(b"\7\0\1", COMPACT, "text/html", 406, "unknown format", id="accept"),
        pytest.param(b"\7\1\xfe\x10\0\0\0", COMPACT, TENSOR, 413, "over the limit", id="large"),
        pytest.param(b"\7\0\1", "text/plain", TENSOR, 415, "unknown format", id="type"),
        pytest.param(
            message(ARRAY, ["a", "b"]), TENSOR, COMPACT, 422, "dimension names", id="loss"
        ),
        pytest.param(b"\7\0\1\7\0\2", COMPACT, TENSOR, 422, "one tensor", id="two"),
    ],
)
def test_it_refuses_with_the_librarys_message(post, body, content_type, accept, status, words):
    answer = post(body, content_type, accept)
    assert answer[0] == status and words in answer[2].decode()
