"""No client, and no backend, can hold up the others or take more than its share."""

import http.client
import re
import socket
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import grpc
import numpy as np
import pyarrow as pa
import pytest
import serving
from conftest import NPY, eventually, metric, npy
from pyarrow import flight
from test_fidelity import BATCH, exchange, infer, served, u8

TINY = npy(np.ones(2))
ANSWER = b'{"outputs": [{"name": "y", "datatype": "INT8", "shape": [1], "data": [1]}]}'


@contextmanager
def keep_alive_backend(serve):
    """`serve` gets each connection, and a function that reads a request from it."""

    def read_request(reader):
        if not reader.readline():
            return False
        reader.read(int(http.client.parse_headers(reader)["content-length"]))
        return True

    def accept():
        while True:
            try:
                connection, _ = listener.accept()
            except OSError:
                return
            with connection, connection.makefile("rb") as reader:
                serve(connection, lambda reader=reader: read_request(reader))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with serving.gateway("--backend", url, "--backend-form", "json") as gateway:
            yield (
                lambda: (
                    gateway.ask("/v2/models/m/infer", ANSWER.replace(b"outputs", b"inputs")).status
                )
            )


def answer(connection):
    connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(ANSWER), ANSWER))


def test_a_connection_that_the_backend_has_closed_is_not_used():
    closed = threading.Semaphore(0)

    def serve(connection, read_request):
        read_request()
        answer(connection)
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1)
        closed.release()

    with keep_alive_backend(serve) as status:
        assert [(status(), closed.acquire(timeout=20)) for _ in range(5)] == [(200, True)] * 5


@pytest.mark.parametrize("resets", [False, True])
def test_a_request_that_the_backend_has_read_never_goes_again(resets):
    read = []

    def serve(connection, read_request):
        read.append(read_request())
        answer(connection)
        read.append(read_request())
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))

    with keep_alive_backend(serve) as status:
        assert ([status(), status()], read) == ([200, 502], [True, True])


def test_clients_that_neither_read_nor_send_hold_up_no_small_request():
    body = npy(np.zeros(20 << 20, "u1"))
    options = "--max-memory-bytes", "192MiB", "--max-requests", "1", "--timeout", "600"
    with serving.gateway(*options) as gateway, ExitStack() as stack:
        for sent in [len(body), 100, 100, 100]:
            connection = http.client.HTTPConnection(gateway.address)
            stack.callback(connection.close)
            connection.request(
                "POST", "/convert", body[:sent], {"Content-Type": NPY, "Content-Length": len(body)}
            )
            eventually(lambda: metric(gateway, "memory_bytes") > 2 * len(body) - 1000)
        eventually(lambda: metric(gateway, "queued_requests") == 2)
        assert gateway.ask("/convert", TINY, content_type=NPY).status == 200
        stack.close()
        eventually(lambda: metric(gateway, "memory_bytes") == 0 and metric(gateway, "hangups"))


def test_idle_connections_make_way():
    with (
        serving.gateway("--max-connections", "8", "--timeout", "600") as gateway,
        ExitStack() as stack,
    ):
        host, port = gateway.address.split(":")
        for start in [b"", b"GET /hea", b"GET /healthz HTTP/1.1\r\n\r\n"] * 10:
            stack.enter_context(socket.create_connection((host, port))).sendall(start)
        assert gateway.ask("/healthz").status == 200


@pytest.mark.parametrize("closing", [{}, {"connection": "close"}])
def test_a_refusal_reaches_a_client_that_is_still_sending(closing):
    large, chunked = bytes(40 << 20), [bytes(1 << 20)] * 40
    with serving.gateway("--max-request-bytes", "1MiB", "--token", "t") as gateway:
        allowed = {"authorization": "Bearer t", **closing}
        assert gateway.ask("/convert", large, **closing).status == 401
        assert gateway.ask("/none", large, **allowed).status == 404
        assert {
            gateway.ask("/convert", body, **allowed).status for body in [large, iter(chunked)]
        } == {413}


def test_many_exchanges_share_a_connection_and_too_many_are_refused():
    with (
        served([[u8("y", 2)]], "--max-connections", "20") as (gateway, _),
        flight.connect(gateway.flight) as connection,
    ):

        def open_one():
            writer, reader = connection.do_exchange(
                flight.FlightDescriptor.for_path("m"), flight.FlightCallOptions(timeout=20)
            )
            writer.begin(BATCH.schema)
            writer.write_batch(BATCH)
            assert reader.read_chunk().data.num_rows == 2
            return writer, reader

        ends = [open_one() for _ in range(20)]
        with pytest.raises(pa.ArrowException, match="too many"):
            open_one()
        for writer, _ in ends:
            writer.close()


def test_flight_counts_before_it_buffers():
    batch = pa.record_batch({"x": np.zeros(16 << 20, "u1")})
    with served([[u8("y", 1)]], "--max-memory-bytes", "128MiB") as (gateway, _):

        def rows(_):
            with flight.connect(gateway.flight) as connection:
                writer, reader = connection.do_exchange(flight.FlightDescriptor.for_path("m"))
                writer.begin(batch.schema)
                writer.write_batch(batch)
                writer.done_writing()
                return reader.read_all().num_rows

        with ThreadPoolExecutor(24) as pool:
            assert list(pool.map(rows, range(24))) == [1] * 24
        # All batches together are 384 MiB.
        assert gateway.peak_mib() < 256


def test_an_exchange_that_is_not_read_gives_up_its_memory():
    with (
        served([[u8("y", 30 << 20)]], "--timeout", "1") as (gateway, mock),
        exchange(gateway) as (writer, _),
    ):
        for _ in range(3):
            writer.write_batch(BATCH)
        eventually(
            lambda: (
                mock.calls and metric(gateway, "hangups") and not metric(gateway, "memory_bytes")
            )
        )


def test_few_bytes_of_protobuf_cannot_claim_much_memory():
    with served([[u8("y", 1)]], "--grpc-listen", "0", "--max-memory-bytes", "64MiB") as (
        gateway,
        _,
    ):
        with grpc.insecure_channel(gateway.grpc) as channel:
            call = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
            for message, code in [
                (b"\x2a\0" * 10**6, "RESOURCE_EXHAUSTED"),
                (b"\x2a\x7f", "INVALID_ARGUMENT"),
                (b"", "names no model"),
            ]:
                with pytest.raises(grpc.RpcError, match=code):
                    call(message)


def test_readiness_follows_the_backend_and_needs_no_token():
    port = serving.free_port()
    with serving.gateway("--backend", f"http://127.0.0.1:{port}", "--token", "t") as gateway:
        assert [
            gateway.ask(route).status
            for route in ["/healthz", "/readyz", "/v2/health/ready", "/v2"]
        ] == [200, 503, 503, 401]
    with served([[u8("y", 1)]], "--token", "t") as (gateway, _):
        routes = ["health/ready", "models/m/ready", "models/m/versions/1/ready", "models/m"]
        assert [gateway.ask(f"/v2/{route}").status for route in routes] == [200, 200, 200, 401]


def test_a_client_cannot_multiply_labels():
    with served([[u8("y", 1)]]) as (gateway, _):
        for index in range(300):
            gateway.ask(f"/v2/models/m%22{index}/infer", TINY, content_type=NPY)
        assert infer(gateway).status == 200
        labels = set(re.findall(r'model="([^"]*)"[,}]', gateway.ask("/metrics").body.decode()))
        assert len(labels) == 257 and {"m%220", "(other)"} <= labels


def test_an_errors_line_has_its_id_and_cause():
    command = [serving.ROOT / "target/debug/tensorwire-gateway", "--listen", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        server = serving.Server(process.stdout.readline().split("//")[1].strip(), process)
        answer = server.ask("/convert", TINY[:-1], content_type=NPY)
        line = process.stderr.readline()
        process.terminate()
    assert answer.headers["x-request-id"] in line and "status=400" in line and "truncated" in line
