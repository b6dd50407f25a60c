"""What a client and a model get of each other, with a mock backend that a test can script."""

import json
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import numpy as np
import pyarrow as pa
import pyarrow.flight as flight
import pytest
import serving
from conftest import NPY, npy
from tritonclient.grpc import service_pb2, service_pb2_grpc

BATCH = pa.record_batch({"x": [1, 2]})


class Backend(BaseHTTPRequestHandler):
    def answer(self, status, value, payload=b""):
        text = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(text) + len(payload))
        self.send_header("Inference-Header-Content-Length", len(text))
        self.send_header("Retry-After", "7")
        self.end_headers()
        self.wfile.write(text + payload)

    def do_GET(self):
        if self.path == "/v2":
            self.answer(self.server.status_of_v2, {"extensions": ["binary_tensor_data"]})
        else:
            self.answer(200, {"inputs": [{"name": "x"}], "outputs": self.server.stated})

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.calls.append(self.headers)
        answers = self.server.answers
        outputs = answers[min(len(self.server.calls), len(answers)) - 1]
        described = [
            {"name": name, "datatype": kind, "shape": shape}
            | {"parameters": {"binary_data_size": len(data)}}
            for name, kind, shape, data in outputs
        ]
        self.answer(200, {"outputs": described}, b"".join(data for *_, data in outputs))


@contextmanager
def served(answers, *options, stated=(), status_of_v2=200):
    with ThreadingHTTPServer(("127.0.0.1", 0), Backend) as mock:
        mock.answers, mock.calls, mock.status_of_v2 = answers, [], status_of_v2
        mock.stated = [{"name": n, "datatype": kind, "shape": s} for n, kind, s in stated]
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{mock.server_port}"
        with serving.gateway("--backend", address, "--flight-listen", "0", *options) as gateway:
            yield gateway, mock
        mock.shutdown()


@contextmanager
def exchange(gateway, *headers):
    with flight.connect(gateway.flight) as connection:
        options = flight.FlightCallOptions(headers=list(headers), timeout=20)
        writer, reader = connection.do_exchange(flight.FlightDescriptor.for_path("m"), options)
        writer.begin(BATCH.schema)
        yield writer, reader


def infer(gateway, **headers):
    return gateway.ask("/v2/models/m/infer", npy(np.ones(2)), content_type=NPY, **headers)


def u8(name, *shape):
    return name, "UINT8", shape, bytes(int(np.prod(shape)))


@pytest.mark.parametrize(
    ("options", "passed"),
    [([], "Bearer a"), (["--token", "a"], None), (["--backend-token", "b"], "Bearer b")],
)
def test_headers_pass_both_ways_but_our_token_does_not(options, passed):
    with served([[u8("y", 2)]], *options) as (gateway, mock):
        answer = infer(gateway, authorization="Bearer a", x_tenant="t")
        assert (answer.status, answer.headers["Retry-After"]) == (200, "7")
        with exchange(gateway, (b"authorization", b"Bearer a"), (b"x-tenant", b"t")) as ends:
            ends[0].write_batch(BATCH)
            ends[0].done_writing()
            assert ends[1].read_all().num_rows == 2
        seen = [(call["x-tenant"], call["authorization"]) for call in mock.calls]
        assert seen == [("t", passed)] * 2


def test_a_stop_fails_an_open_exchange():
    with served([[u8("y", 2)]]) as (gateway, _), exchange(gateway) as (writer, reader):
        writer.write_batch(BATCH)
        reader.read_chunk()
        gateway.process.terminate()
        with pytest.raises(flight.FlightUnavailableError):
            reader.read_chunk()


def test_grpc_passes_metadata_and_a_stop_fails_an_open_stream():
    request, requests = service_pb2.ModelInferRequest(model_name="m"), queue.Queue()
    with (
        served([[u8("y", 2)]], "--grpc-listen", "0", "--token", "a") as (gateway, mock),
        grpc.insecure_channel(gateway.grpc) as channel,
    ):
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        assert stub.ServerReady(service_pb2.ServerReadyRequest()).ready
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            stub.ModelInfer(request)
        metadata = [("authorization", "Bearer a"), ("x-tenant", "t")]
        _, call = stub.ModelInfer.with_call(request, metadata=metadata)
        assert dict(call.initial_metadata())["retry-after"] == "7"
        assert (mock.calls[0]["x-tenant"], mock.calls[0]["authorization"]) == ("t", None)

        answers = stub.ModelStreamInfer(iter(requests.get, None), metadata=metadata, timeout=20)
        requests.put(request)
        assert next(answers).infer_response.raw_output_contents == [bytes(2)]
        gateway.process.terminate()
        with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            next(answers)
        requests.put(None)
        assert gateway.process.wait(20) == 0


def test_the_schema_is_the_models_whatever_the_batches_hold():
    texts = [("t", "BYTES", [1], b"\1\0\0\0" + byte) for byte in [b"\xff", b"a"]]
    answers = [[texts[0], u8("y", 1, 2)], [texts[1], u8("y", 1, 3)]]
    stated = [("t", "BYTES", [-1]), ("y", "UINT8", [-1, -1])]
    with served(answers, stated=stated) as (gateway, _), exchange(gateway) as (writer, reader):
        for batch in [BATCH[:0], BATCH[:1], BATCH[:1]]:
            writer.write_batch(batch)
        writer.done_writing()
        table = reader.read_all()
    assert table["t"].to_pylist() == [b"\xff", b"a"]
    assert [row["shape"] for row in table["y"].to_pylist()] == [[2], [3]]


def test_outputs_of_different_rows_are_refused():
    with served([[u8("a", 1), u8("b", 2, 3)]]) as (gateway, _), exchange(gateway) as ends:
        ends[0].write_batch(BATCH)
        with pytest.raises(pa.ArrowException, match="rows"):
            ends[1].read_chunk()


def test_no_client_is_turned_away_after_the_model_has_run():
    with served([[u8("y", 3 << 20)]], "--max-memory-bytes", "12MiB") as (gateway, mock):
        with ThreadPoolExecutor(16) as pool:
            statuses = list(pool.map(lambda _: infer(gateway).status, range(32)))
        assert statuses.count(200) == len(mock.calls) > 0 and set(statuses) <= {200, 503}


def test_a_failed_question_about_the_form_is_not_taken_for_json():
    with served([[u8("y", 1)]], status_of_v2=503) as (gateway, mock):
        assert (infer(gateway).status, mock.calls) == (503, [])
        mock.status_of_v2 = 200
        assert infer(gateway).status == 200 and mock.calls[0]["Inference-Header-Content-Length"]


def test_any_nan_is_nan_in_json():
    with served([[("y", "FP32", [1], bytes.fromhex("0000c0ff"))]]) as (gateway, _):
        assert b'"data":[NaN]' in infer(gateway, accept="application/json").body


def test_the_query_has_the_tables_options_but_none_about_files_or_limits():
    with serving.gateway() as gateway:

        def ask(query):
            body, json_type = npy(np.eye(2) / 10), "application/json"
            return gateway.ask(f"/convert?{query}", body, content_type=NPY, accept=json_type)

        assert json.loads(ask("slice=1&reshape=2,1").body)["data"] == [[0], [0.1]]
        assert b"pass ?round" in ask("cast=f16").body
        refused = ["follow-links", "max-rank=1", "sync", "absent-status=403"]
        assert {ask(query).status for query in refused} == {400}
