"""What gRPC's own rules ask of a proxy, with grpcio as the backend, and nginx before it."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest
import serving
from conftest import eventually, metric
from test_fidelity import BATCH, exchange, served, u8
from tritonclient.grpc import service_pb2, service_pb2_grpc

SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"


class Backend(service_pb2_grpc.GRPCInferenceServiceServicer):
    """It answers with as many zeros as the request's version says."""

    def __init__(self):
        self.ids, self.times_left = [], []

    def ModelInfer(self, request, context):
        self.ids.append(request.id)
        self.times_left.append(context.time_remaining())
        if request.model_name == "late":
            time.sleep(2)
        size = int(request.model_version or 1)
        response = service_pb2.ModelInferResponse(id=request.id, raw_output_contents=[bytes(size)])
        response.outputs.add(name="y", datatype="UINT8", shape=[size])
        return response

    def ModelStreamInfer(self, requests, context):
        for request in requests:
            response = self.ModelInfer(request, context)
            yield service_pb2.ModelStreamInferResponse(infer_response=response)


@contextmanager
def backend(**options):
    mock, server = Backend(), grpc.server(ThreadPoolExecutor(16), **options)
    service_pb2_grpc.add_GRPCInferenceServiceServicer_to_server(mock, server)
    mock.url = f"grpc://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield mock
    server.stop(None)


@contextmanager
def through(url, *options):
    with (
        serving.gateway("--backend", url, "--grpc-listen", "0", *options) as gateway,
        grpc.insecure_channel(gateway.grpc) as channel,
    ):
        yield service_pb2_grpc.GRPCInferenceServiceStub(channel)


def request(model="m", **fields):
    return service_pb2.ModelInferRequest(model_name=model, **fields)


def check(address, service=b""):
    with grpc.insecure_channel(address.removeprefix("grpc://")) as channel:
        call = channel.unary_unary("/grpc.health.v1.Health/Check")
        return call(b"\x0a%c%s" % (len(service), service), timeout=20)


@pytest.mark.parametrize("setting", ["keepalive_requests 5;", "keepalive_timeout 3ms;"])
def test_each_call_runs_once_though_nginx_sends_goaway(tmp_path, setting):
    """With the short timeout, many a GOAWAY crosses a request."""
    ids = [str(index) for index in range(400)]
    in_a_sequence = {"sequence_id": {"int64_param": 1}}
    with (
        backend() as mock,
        serving.nginx(tmp_path, mock.url, setting) as proxy,
        through(proxy) as stub,
        ThreadPoolExecutor(8) as pool,
    ):
        requests = [request(id=own, parameters=in_a_sequence) for own in ids]
        assert [answer.id for answer in pool.map(stub.ModelInfer, requests)] == ids
        assert sorted(mock.ids) == sorted(ids)


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_compressed_answers_are_inflated_up_to_the_limit(compression):
    with (
        backend(compression=compression) as mock,
        through(mock.url, "--max-request-bytes", "1MB") as stub,
    ):
        fitting = request(model_version="900000")
        [streamed] = stub.ModelStreamInfer(iter([fitting]))
        for answer in [stub.ModelInfer(fitting), streamed.infer_response]:
            assert answer.raw_output_contents == [bytes(900000)]
        with pytest.raises(grpc.RpcError, match="more than 1000000 bytes"):
            stub.ModelInfer(request(model_version="3000000"))


def test_a_deadline_reaches_the_backend():
    with backend() as mock, through(mock.url, "--flight-listen", "0") as stub:
        stub.ModelInfer(request(), timeout=20)
        list(stub.ModelStreamInfer(iter([request()]), timeout=500))
        stub.ModelInfer(request(), timeout=500)
        list(stub.ModelStreamInfer(iter([request()])))
        with pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
            stub.ModelInfer(request("late"), timeout=0.3)
    # grpcio rounds a timeout up. A call of one message has at most --backend-timeout.
    for left, given in zip(mock.times_left, [20, 500, 60], strict=False):
        assert given / 2 < left < given + 2
    assert mock.times_left[3] > 1e9


def test_health_follows_the_backend_and_needs_no_token():
    options = "--grpc-listen", "0", "--token", "t"
    with served([[u8("y", 1)]], *options) as (gateway, mock):
        for address in [gateway.grpc, gateway.flight]:
            assert check(address) == SERVING
        assert check(gateway.grpc, b"inference.GRPCInferenceService") == SERVING
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            check(gateway.grpc, b"other")
        with grpc.insecure_channel(gateway.grpc) as channel:
            stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
            assert stub.ModelReady(service_pb2.ModelReadyRequest(name="m")).ready
    dead = f"grpc://127.0.0.1:{serving.free_port()}"
    with serving.gateway("--backend", dead, *options) as gateway:
        assert (check(gateway.grpc), check(gateway.grpc, b"liveness")) == (NOT_SERVING, SERVING)


def test_a_gateway_that_is_full_of_calls_still_answers_probes():
    with (
        served([[u8("y", 2)]], "--grpc-listen", "0", "--max-connections", "1") as (gateway, _),
        exchange(gateway) as (writer, reader),
    ):
        writer.write_batch(BATCH)
        reader.read_chunk()
        assert check(gateway.grpc) == SERVING


def test_a_client_may_write_a_whole_stream_before_it_reads():
    requests = [request(id=str(index), model_version="1000000") for index in range(40)]
    with (
        backend() as mock,
        serving.gateway("--backend", mock.url, "--grpc-listen", "0") as gateway,
        grpc.insecure_channel(gateway.grpc) as channel,
    ):
        answers = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelStreamInfer(
            iter(requests)
        )
        eventually(lambda: metric(gateway, "inferences") == 40)
        assert [answer.infer_response.id for answer in answers] == mock.ids
