"""The service by itself: /convert, its bounds and its end."""

import http.client
import io
import json
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import serving
from conftest import NPY, assert_same, noise, npy

TENSOR, COMPACT = "application/x-arrow-tensor", "application/x-compact"
ARRAY = noise("f4", 300, 200)


def message(array, names=None):
    out = pa.BufferOutputStream()
    pa.ipc.write_tensor(pa.Tensor.from_numpy(array, dim_names=names), out)
    return out.getvalue().to_pybytes()


@pytest.fixture(scope="module")
def gateway():
    with serving.gateway("--max-request-bytes", "2MiB", "--timeout", "2") as server:
        yield server


def started(gateway, body, sent):
    connection = http.client.HTTPConnection(gateway.address, timeout=20)
    headers = {"Content-Type": NPY, "Content-Length": str(len(body))}
    connection.request("POST", "/convert", body[:sent], headers)
    return connection


def test_it_takes_netcdf_and_gives_an_image(gateway):
    body = (Path(__file__).parents[3] / "samples" / "weather.nc").read_bytes()
    query = "/convert?select=t&slice=0&cast=u16&drop-dim-names&drop-metadata=*"
    image = gateway.ask(query, body, content_type="application/x-hdf5", accept="image/png")
    back = gateway.ask("/convert", image.body, content_type="image/png", accept=NPY)
    assert_same(np.load(io.BytesIO(back.body)), np.arange(1080, 1086, dtype="u2").reshape(2, 3))


def test_it_converts_by_the_headers(gateway):
    accept = f"text/html, {TENSOR};q=0.2, {COMPACT.upper()}; q=0.9"
    body = message(np.asfortranarray(ARRAY))
    compact = gateway.ask("/convert", body, content_type=f"{TENSOR}; charset=binary", accept=accept)
    assert (compact.status, compact.headers["content-type"]) == (200, COMPACT)
    back = gateway.ask("/convert", compact.body, content_type=COMPACT, accept=TENSOR)
    assert_same(pa.ipc.read_tensor(pa.py_buffer(back.body)).to_numpy(), ARRAY)


def test_several_tensors_are_selected_and_cast(gateway):
    out = io.BytesIO()
    np.savez_compressed(out, a=np.ones((2, 3)), b=np.arange(2), c=np.full((2, 3), 0.1))
    headers = {"content_type": "application/x-npz", "accept": "application/vnd.apache.parquet"}
    assert gateway.ask("/convert?cast=f32", out.getvalue(), **headers).status == 422
    answer = gateway.ask("/convert?select=c&select=b&cast=f32&round", out.getvalue(), **headers)
    table = pq.read_table(pa.py_buffer(answer.body))
    assert table.to_pydict() == {"c": [[np.float32(0.1)] * 3] * 2, "b": [0, 1]}


@pytest.mark.parametrize(
    ("body", "content_type", "accept", "status", "words"),
    [
        pytest.param(message(ARRAY)[:-1], TENSOR, COMPACT, 400, "truncated", id="cut"),
        pytest.param(b"\x63" + bytes(1 << 20), COMPACT, TENSOR, 400, "tag 99", id="damaged"),
        pytest.param(b"\7\0\1", COMPACT, "text/html", 406, "Accept", id="accept"),
        pytest.param(b"\7\1\xfe\x10\0\0\0", COMPACT, TENSOR, 413, "states", id="claim"),
        pytest.param(bytes(3 << 20), COMPACT, TENSOR, 413, "at most", id="large"),
        pytest.param(b"\7\0\1", "text/plain", TENSOR, 415, "Content-Type", id="type"),
        pytest.param(message(ARRAY, ["a", "b"]), TENSOR, COMPACT, 422, "dimension", id="loss"),
    ],
)
def test_it_refuses_and_serves_on(gateway, body, content_type, accept, status, words):
    answer = gateway.ask("/convert", body, content_type=content_type, accept=accept)
    assert answer.status == status and words in json.loads(answer.body)["error"]
    assert gateway.ask("/convert", npy(ARRAY), content_type=NPY).status == 200
    counted = f'tensorwire_requests_total{{route="/convert",status="{status}"}}'
    assert counted in gateway.ask("/metrics").body.decode()


def test_a_slow_sender_is_given_up(gateway):
    assert started(gateway, npy(ARRAY), 100).getresponse().status == 408


def test_a_reader_that_stalls_gives_up_its_turn():
    with serving.gateway("--max-requests", "1", "--timeout", "1") as gateway:
        body = npy(np.zeros(32 << 20, "u1"))
        stalled = started(gateway, body, len(body))
        stalled.sock.recv(1, socket.MSG_PEEK)
        statuses = (gateway.ask("/convert", npy(ARRAY), content_type=NPY).status for _ in range(10))
        assert 200 in statuses


def test_a_token_guards_all_but_health():
    with serving.gateway(TENSORWIRE_TOKEN="secret") as gateway:
        assert gateway.ask("/healthz").status == 200
        for given, status in [("", 401), ("Bearer secre", 401), ("bearer secret", 200)]:
            assert gateway.ask("/metrics", authorization=given).status == status


@pytest.mark.parametrize(
    ("options", "variable"),
    [(["--backend", "http://u:secret@h"], ""), ([], "http://u:secret@h"), (["--help"], "secret")],
)
def test_a_refused_backend_is_not_printed(options, variable):
    command = [serving.ROOT / "target/debug/tensorwire-gateway", *options]
    environment = {"TENSORWIRE_BACKEND": variable} if variable else {}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=20)
    assert "--backend" in done.stdout + done.stderr and "secret" not in done.stdout + done.stderr


def test_sigterm_lets_a_request_finish():
    with serving.gateway() as gateway:
        connection = started(gateway, body := npy(ARRAY), 100)
        time.sleep(0.5)
        gateway.process.terminate()
        time.sleep(0.5)
        connection.send(body[100:])
        assert_same(np.load(io.BytesIO(connection.getresponse().read())), ARRAY)
        assert gateway.process.wait(20) == 0


def test_the_example_transposes():
    command = [serving.ROOT / "target" / "debug" / "examples" / "service", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        server = serving.Server(process.stdout.readline().split("//")[1].strip(), process)
        answer = server.ask("/transpose", npy(ARRAY), content_type=NPY)
        process.terminate()
    assert_same(np.load(io.BytesIO(answer.body)), ARRAY.T)
