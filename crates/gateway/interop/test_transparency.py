"""tritonclient gets the same through the gateway as directly, in any mix of protocols."""

import contextlib
import gzip
import json
import queue
import ssl
import subprocess
import uuid

import grpc
import ml_dtypes
import numpy as np
import pytest
import serving
import tritonclient.grpc
import tritonclient.http
import trustme
from conftest import noise
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype, shared_memory

MODULES = {"http": tritonclient.http, "grpc": tritonclient.grpc}
MIXES = [(front, back, False) for front in MODULES for back in MODULES]
MIXES += [("http", "http", True), ("grpc", "grpc", True)]


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    own = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca")
    own.private_key_pem.write_to_path(folder / "key")
    (folder / "cert").write_bytes(
        b"\xef\xbb\xbf" + own.cert_chain_pems[0].bytes().replace(b"\n", b"\r\n")
    )
    return {name: str(folder / name) for name in ["ca", "cert", "key"]}


def connect(front, server, authority=None):
    if front == "grpc":
        return tritonclient.grpc.InferenceServerClient(
            server.grpc, ssl=bool(authority), root_certificates=authority
        )
    context = authority and (lambda **_: ssl.create_default_context(cafile=authority))
    return tritonclient.http.InferenceServerClient(
        server.address, ssl=bool(authority), ssl_context_factory=context
    )


class Both:
    def __init__(self, front, back, clients):
        self.front, self.back, self.clients, self.module = front, back, clients, MODULES[front]

    def same(self, call):
        direct, proxied = (outcome(call, client) for client in self.clients)
        assert proxied == direct
        return direct

    def input(self, name, array, **options):
        given = self.module.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
        given.set_data_from_numpy(array, **options)
        return given


def outcome(call, client):
    try:
        result = call(client)
    except InferenceServerException as error:
        return "refused", error.message()
    return result.get_response() if hasattr(result, "get_response") else result


@pytest.fixture(scope="module", params=MIXES, ids=lambda mix: "-".join(map(str, mix)))
def both(request, triton, certificates):
    front, back, has_tls = request.param
    tls = ["--tls-cert", certificates["cert"], "--tls-key", certificates["key"]] if has_tls else []
    with (
        serving.gateway(
            "--backend", triton.url(back), "--grpc-listen", "0", "--allow-admin", *tls
        ) as gateway,
        connect(front, triton) as direct,
        connect(front, gateway, has_tls and certificates["ca"] or None) as proxied,
    ):
        yield Both(front, back, [direct, proxied])


def test_health_and_metadata(both):
    both.same(lambda client: (client.is_server_live(), client.is_server_ready()))
    both.same(lambda client: client.get_server_metadata())
    both.same(lambda client: client.get_model_repository_index())
    for model in ["echo", "raw", "sum", "repeat", "none"]:
        both.same(lambda client, model=model: client.get_model_metadata(model))
        both.same(lambda client, model=model: client.get_model_config(model, "1"))
        both.same(lambda client, model=model: client.is_model_ready(model))
    both.same(lambda client: client.get_inference_statistics("raw"))


def test_every_datatype_bit_for_bit(both):
    arrays = [noise(dtype, 30, 50) for dtype in [*"?bBhHiIlLefd", ml_dtypes.bfloat16]]
    arrays += [np.array([["größe".encode(), b""]], object), np.array([[b"\xff\0"]], object)]
    for array in [*arrays, noise("f4", 0, 3), noise("f4", 1500, 1000)]:
        name = np_to_triton_dtype(array.dtype).replace("BYTES", "STRING")
        arguments = "echo", [both.input(name, array)]
        options = {
            "outputs": [both.module.InferRequestedOutput(f"{name}_out")],
            "request_id": "a b",
        }
        both.same(lambda client, a=arguments, o=options: client.infer(*a, **o))
        result = both.clients[1].infer(*arguments, **options).as_numpy(f"{name}_out")
        assert (
            result.tolist() == array.tolist()
            if name == "STRING"
            else result.tobytes() == array.tobytes()
        )


def test_parameters_classes_compression_and_refusals(both):
    inputs = [both.input("FP32", np.float32([[0.5, 3, 1]]))]
    best = [both.module.InferRequestedOutput("FP32_out", class_count=2)]
    squeezed = ["compression_algorithm"]
    if both.front == "http":
        squeezed = [f"{way}_compression_algorithm" for way in ["request", "response"]]
    for options in [
        {"outputs": best, "priority": 1, "timeout": 10**7, "model_version": "1"},
        {"parameters": {"refuse": "as asked: 100% größer"}},
        {"parameters": {"n": 3, "on": True}},
        {"model_version": "9"},
        dict.fromkeys(squeezed, "gzip"),
        dict.fromkeys(squeezed, "deflate"),
    ]:
        both.same(lambda client, options=options: client.infer("echo", inputs, **options))
    assert both.same(lambda client: client.infer("none", inputs))[0] == "refused"
    assert (
        both.same(lambda client: client.infer("echo", [both.input("FP32", noise("f4", 3))]))[0]
        == "refused"
    )


def test_a_sequence(both):
    def sums(client):
        steps = [
            {"sequence_id": 7, "sequence_start": step == 1, "sequence_end": step == 3}
            for step in [1, 2, 3]
        ]
        return [
            client.infer("sum", [both.input("x", np.int64([[5]]))], **step).as_numpy("x_out").item()
            for step in steps
        ]

    assert both.same(sums) == [5, 10, 15]


def test_shared_memory(both):
    array, name = noise("f4", 2, 3), uuid.uuid4().hex
    region = shared_memory.create_shared_memory_region(name, f"/{name}", 48)

    def echo(client):
        shared_memory.set_shared_memory_region(region, [array, np.zeros(6, "f4")])
        client.register_system_shared_memory(name, f"/{name}", 48)
        given, wanted = (
            both.module.InferInput("FP32", [2, 3], "FP32"),
            both.module.InferRequestedOutput("FP32_out"),
        )
        given.set_shared_memory(name, 24)
        wanted.set_shared_memory(name, 24, offset=24)
        outputs = [wanted, both.module.InferRequestedOutput("INT8_out")]
        result = client.infer("echo", [given, both.input("INT8", np.int8([[4]]))], outputs=outputs)
        client.unregister_system_shared_memory(name)
        written = shared_memory.get_contents_as_numpy(region, np.float32, [6], 24).tobytes()
        return (
            written,
            result.as_numpy("INT8_out").item(),
            both.front == both.back and result.get_response(),
        )

    assert both.same(echo)[:2] == (array.tobytes(), 4)
    shared_memory.destroy_shared_memory_region(region)


def test_administration(both):
    def reload(client):
        client.unload_model("image")
        client.load_model("image")
        return client.is_model_ready("image")

    assert both.same(reload) is True
    assert both.same(lambda client: client.load_model("none"))[0] == "refused"
    both.same(lambda client: client.get_log_settings())
    both.same(lambda client: client.update_log_settings({"log_verbose_level": 0}))
    both.same(lambda client: client.update_log_settings({"log_info": False}))
    both.same(lambda client: client.get_trace_settings("raw"))
    for settings in [{"trace_rate": "7", "trace_level": ["OFF"]}, {"trace_rate": None}]:
        both.same(lambda client, s=settings: client.update_trace_settings("raw", s))


def test_the_status_of_shared_memory_needs_the_clients_protocol(both):
    def status(client):
        return client.get_system_shared_memory_status()

    if both.front == both.back:
        both.same(status)
    else:
        assert outcome(status, both.clients[1])[1] == f"this call needs a --backend {both.front}://"


@pytest.mark.parametrize("front", MODULES)
def test_shared_memory_needs_the_operators_word(triton, front):
    name, module = uuid.uuid4().hex, Both(front, front, [])
    region = shared_memory.create_shared_memory_region(name, f"/{name}", 4)
    shared_memory.set_shared_memory_region(region, [np.float32([7])])
    given, plain = MODULES[front].InferInput("FP32", [1, 1], "FP32"), np.float32([[1]])
    wanted = MODULES[front].InferRequestedOutput("FP32_out")
    given.set_shared_memory(name, 4)
    wanted.set_shared_memory(name, 4)
    with (
        serving.gateway("--backend", triton.url(front), "--grpc-listen", "0") as gateway,
        connect(front, triton) as owner,
        connect(front, gateway) as other,
    ):
        owner.register_system_shared_memory(name, f"/{name}", 4)
        for call in [
            lambda client: client.get_system_shared_memory_status(),
            lambda client: client.get_cuda_shared_memory_status(),
            lambda client: client.infer("echo", [given]),
            lambda client: client.infer("echo", [module.input("FP32", plain)], outputs=[wanted]),
        ]:
            assert "--allow-admin" in str(outcome(call, other))
        if front == "grpc":
            errors = queue.Queue()
            other.start_stream(lambda result, error: errors.put(error))
            other.async_stream_infer("echo", [given])
            assert "--allow-admin" in str(errors.get(timeout=20))
        owner.unregister_system_shared_memory(name)
    assert shared_memory.get_contents_as_numpy(region, np.float32, [1]).item() == 7
    shared_memory.destroy_shared_memory_region(region)


@pytest.mark.parametrize("back", MODULES)
def test_a_stream_marks_final_responses_and_ends_at_an_error_if_asked(triton, back):
    def streamed(server, parameters, metadata=()):
        request = service_pb2.ModelInferRequest(model_name="echo", id="a", parameters=parameters)
        request.inputs.add(name="INT8", datatype="INT8", shape=[1, 1])
        request.raw_input_contents.append(b"\1")
        with grpc.insecure_channel(server.grpc) as channel:
            call = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelStreamInfer
            return list(call(iter([request]), metadata=metadata, timeout=20))

    refuse = {"refuse": {"string_param": "as asked"}}
    with serving.gateway("--backend", triton.url(back), "--grpc-listen", "0") as gateway:
        for parameters in [
            {},
            {"triton_enable_empty_final_response": {"bool_param": True}},
            refuse,
        ]:
            [answer] = streamed(gateway, parameters)
            assert [answer] == streamed(triton, parameters)
            assert answer.infer_response.parameters["triton_final_response"].bool_param
        with pytest.raises(grpc.RpcError, match="as asked"):
            streamed(gateway, refuse, [("triton_grpc_error", "true")])


@pytest.mark.parametrize("back", MODULES)
def test_streams(triton, back):
    def streamed(server):
        answers, module = queue.Queue(), Both("grpc", back, [])
        with connect("grpc", server) as client:
            client.start_stream(
                lambda result, error: answers.put(
                    error.message() if error else result.as_numpy("x_out").tolist()
                )
            )
            seen = []
            for model, values, count in [
                ("table", [[1]], 1),
                ("none", [1], 1),
                ("repeat", [4, 5, 6], 3),
            ][: 3 if back == "grpc" else 2]:
                client.async_stream_infer(model, [module.input("x", np.int64(values))])
                seen += [answers.get(timeout=20) for _ in range(count)]
            for step in range(20):
                options = {
                    "sequence_id": 9,
                    "sequence_start": step == 0,
                    "sequence_end": step == 19,
                }
                client.async_stream_infer("sum", [module.input("x", np.int64([[1]]))], **options)
            client.stop_stream()
        return seen + list(answers.queue)

    with serving.gateway("--backend", triton.url(back), "--grpc-listen", "0") as gateway:
        assert streamed(gateway) == (direct := streamed(triton)) and direct[-1] == [[20]]


@pytest.mark.parametrize("back", MODULES)
def test_typed_contents(triton, back):
    def infer(server, name, field, values):
        request = service_pb2.ModelInferRequest(model_name="echo")
        datatype = name.replace("STRING", "BYTES")
        request.inputs.add(
            name=name, datatype=datatype, shape=[1, len(values)], contents={field: values}
        )
        with grpc.insecure_channel(server.grpc) as channel:
            return service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)

    with serving.gateway("--backend", triton.url(back), "--grpc-listen", "0") as gateway:
        for case in [
            ("BOOL", "bool_contents", [True, False]),
            ("INT8", "int_contents", [-128, 127]),
            ("UINT16", "uint_contents", [65535]),
            ("INT64", "int64_contents", [-(2**63)]),
            ("UINT64", "uint64_contents", [2**64 - 1]),
            ("FP32", "fp32_contents", [-0.0, float("inf")]),
            ("FP64", "fp64_contents", [0.1]),
            ("STRING", "bytes_contents", [b"\xff", b""]),
        ]:
            assert infer(gateway, *case) == infer(triton, *case)
        for case in [("UINT8", "uint_contents", [300]), ("FP32", "int_contents", [1])]:
            with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
                infer(gateway, *case)


@pytest.mark.parametrize("back", MODULES)
def test_what_other_http_clients_send(triton, back):
    given = {"name": "INT8", "datatype": "INT8", "shape": [1, 2], "data": [1, 2]}
    text, route = json.dumps({"inputs": [given]}).encode(), "/v2/models/echo/infer"
    java = "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2"
    calls = [
        (route, text, {"accept": accept})
        for accept in ["application/json; charset=utf-8", java, "text/plain"]
    ]
    calls += [(route, text, {"content_type": "text/plain"}), (f"{route}?trace=1&x", text, {})]
    calls += [(route, text, {"accept_encoding": "br, gzip;q=0.5"})]
    calls += [
        ("/v2/models/raw/infer", noise("f4", 6).tobytes(), {"inference_header_content_length": "0"})
    ]
    if back == "http":
        calls += [(f"/v2/models/{end}", b'{"x": [3, 4]}', {}) for end in ["repeat/generate_stream"]]
        calls += [("/v2/models/table/generate", b'{"x": 3, "text": "a"}', {})]

    def seen(server, route, body, headers):
        answer = server.ask(route, body, **headers)
        body = gzip.decompress(answer.body) if answer.headers["content-encoding"] else answer.body
        size = int(answer.headers["inference-header-content-length"] or len(body))
        with contextlib.suppress(ValueError):
            body = json.loads(body[:size]), body[size:]
        return answer.status, answer.headers["content-encoding"], body

    with serving.gateway("--backend", triton.url(back)) as gateway:
        for call in calls:
            assert seen(gateway, *call) == (direct := seen(triton, *call)) and direct[0] == 200, (
                call
            )


def test_changing_the_server_needs_the_operators_word(triton):
    backends = ["--backend", triton.url("http"), "--backend", triton.url("grpc")]
    with serving.gateway(*backends, "--grpc-listen", "0") as gateway:
        for front in MODULES:
            with connect(front, gateway) as client:
                client.get_log_settings()
                for call in [
                    lambda client: client.unload_model("echo"),
                    lambda client: client.update_log_settings({"log_info": True}),
                    lambda client: client.register_system_shared_memory("a", "/a", 1),
                ]:
                    assert "--allow-admin" in outcome(call, client)[1]


def test_tls_towards_a_backend_and_for_flight(triton, certificates):
    import pyarrow as pa
    from pyarrow import flight

    tls = ["--tls-cert", certificates["cert"], "--tls-key", certificates["key"]]
    with serving.gateway(
        "--backend", triton.url("http"), "--flight-listen", "0", "--grpc-listen", "0", *tls
    ) as inner:
        for scheme in ["https", "grpcs"]:
            for trust, status in [([], 502), (["--backend-ca", certificates["ca"]], 200)]:
                with serving.gateway("--backend", inner.url(scheme), *trust) as outer:
                    assert outer.ask("/v2/models/echo").status == status
        with (
            open(certificates["ca"], "rb") as roots,
            flight.connect(inner.flight, tls_root_certs=roots.read()) as connection,
        ):
            writer, reader = connection.do_exchange(flight.FlightDescriptor.for_path("table"))
            writer.begin((batch := pa.record_batch({"x": [7]})).schema)
            writer.write_batch(batch)
            assert reader.read_chunk().data["x_out"].to_pylist() == [[7]]
    wrong = [
        serving.ROOT / "target/debug/tensorwire-gateway",
        "--tls-cert",
        tls[3],
        "--tls-key",
        tls[3],
    ]
    assert "has no certificate" in subprocess.run(wrong, capture_output=True, text=True).stderr
