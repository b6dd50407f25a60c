"""Real clients, through the gateway, to a real Triton."""

import io
import json
import re
import shutil
import subprocess

import ml_dtypes
import numpy as np
import pyarrow as pa
import pyarrow.flight as flight
import pytest
import serving
import tritonclient.http as client
from conftest import NPY, assert_same, noise, npy
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

IMAGE = noise("f4", 1, 3, 224, 224)


@pytest.fixture(scope="module")
def gateway(triton):
    with serving.gateway("--backend", f"http://{triton.address}", "--flight-listen", "0") as server:
        yield server


def infer(gateway, name, array, binary=True, **options):
    given = client.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    given.set_data_from_numpy(array, binary_data=binary)
    wanted = client.InferRequestedOutput(f"{name}_out", binary_data=binary)
    with client.InferenceServerClient(gateway.address) as connection:
        return connection.infer("echo", [given], outputs=[wanted], **options)


@pytest.mark.parametrize("dtype", [*"?bBhHiIlLefd", ml_dtypes.bfloat16])
def test_tritonclient_gets_every_bit_back(gateway, dtype):
    array = noise(dtype, 30, 50)
    name = np_to_triton_dtype(array.dtype)
    assert_same(infer(gateway, name, array).as_numpy(f"{name}_out"), array)


@pytest.mark.parametrize("binary", [True, False])
def test_text_ids_parameters_and_compression_pass(gateway, binary):
    texts = np.array([["größe".encode(), b""]], object)
    options = {"request_id": "a b", "request_compression_algorithm": "gzip"}
    result = infer(gateway, "STRING", texts, binary, **options)
    given = result.as_numpy("STRING_out").ravel()
    assert [text if binary else text.encode() for text in given] == list(texts.ravel())
    assert result.get_response()["id"] == "a b"
    with pytest.raises(InferenceServerException, match="as asked"):
        infer(gateway, "STRING", texts, binary, parameters={"refuse": "as asked"})


def test_health_metadata_and_refusals_pass(gateway):
    with client.InferenceServerClient(gateway.address) as connection:
        assert connection.is_server_ready() and connection.is_model_ready("image", "1")
        assert connection.get_model_metadata("image")["inputs"][0]["name"] == "pixels"
    with pytest.raises(InferenceServerException, match="400.*shape"):
        infer(gateway, "FP32", noise("f4", 3))


def test_what_triton_would_change_is_refused(gateway, triton):
    given = {"name": "UINT8", "datatype": "UINT8", "shape": [1, 1], "data": [300]}
    request = json.dumps({"inputs": [given]}).encode()
    assert json.loads(triton.ask("/v2/models/echo/infer", request).body)["outputs"][0]["data"] == [
        44
    ]
    answer = gateway.ask("/v2/models/echo/infer", request)
    assert answer.status == 400 and "300" in json.loads(answer.body)["error"]


def test_curl_sends_an_unnamed_tensor_in_any_format(gateway):
    command = ["curl", "--silent", "--fail", "--noproxy", "*", "--data-binary", "@-"]
    command += ["-H", f"Content-Type: {NPY}", f"http://{gateway.address}/v2/models/image/infer"]
    answer = subprocess.check_output(command, input=npy(np.asfortranarray(IMAGE)))
    assert_same(np.load(io.BytesIO(answer)), IMAGE)


def test_flight_answers_each_batch(gateway):
    batches = [noise("f4", rows, 3, 4, 4) for rows in [2, 5]]
    with flight.connect(gateway.flight) as connection:
        writer, reader = connection.do_exchange(flight.FlightDescriptor.for_path("image"))
        for index, array in enumerate(batches):
            batch = pa.record_batch({"pixels": pa.FixedShapeTensorArray.from_numpy_ndarray(array)})
            if index == 0:
                writer.begin(batch.schema)
            writer.write_batch(batch)
            rows = reader.read_chunk().data["pixels_out"].storage
            assert rows.field("shape").to_pylist() == [[3, 4, 4]] * len(array)
            assert_same(rows.field("data").values.to_numpy(), array.ravel())
        writer.close()

        writer, reader = connection.do_exchange(flight.FlightDescriptor.for_path("none"))
        with pytest.raises(pa.ArrowException, match="unknown model"):
            writer.begin(batch.schema)
            writer.write_batch(batch)
            reader.read_chunk()


def test_the_manual_shows_what_happens(triton, tmp_path):
    """Its ports are free, since the network is this test's own."""
    page = "".join((serving.ROOT / page).read_text() for page in ["README.md", "docs/gateway.md"])
    shutil.copytree(serving.ROOT / "samples", tmp_path / "samples")
    calls = re.findall(r"^\$ (curl.*?)(?<!\\)\n(.*?)(?=^\$ |^```)", page, re.MULTILINE | re.DOTALL)
    assert len(calls) >= 2
    command = [str(serving.ROOT / "target/debug/tensorwire-gateway")]
    with serving.running([*command, "--backend", f"http://{triton.address}"], {}) as process:
        assert process.stdout.readline() == "listening on http://127.0.0.1:8080\n"
        for call, shown in calls:
            printed = subprocess.check_output(call, shell=True, text=True, cwd=tmp_path)
            assert printed.strip() == shown.strip()


@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_a_table_is_fitted_split_and_joined(triton, scheme):
    texts = [b"a"] * 9 + [b"\xff"]
    table, out = pa.table({"x": range(10), "text": texts}), pa.BufferOutputStream()
    with pa.ipc.new_stream(out, table.schema) as writer:
        writer.write_table(table)
    with serving.gateway("--backend", triton.url(scheme), "--flight-listen", "0") as gateway:

        def ask(query):
            route, kind = f"/v2/models/table/infer?{query}", "application/vnd.apache.arrow.stream"
            return gateway.ask(route, out.getvalue().to_pybytes(), content_type=kind)

        answer = pa.ipc.open_stream(ask("").body).read_all()
        assert answer["x_out"].to_pylist() == [[row] for row in range(10)]
        assert answer["text_out"].to_pylist() == [[text] for text in texts]
        assert pa.ipc.open_stream(ask("output=x_out&id=7").body).schema.names == ["x_out"]
        endless = npy(np.zeros((10**12, 0), "i8"))
        assert gateway.ask("/v2/models/table/infer", endless, content_type=NPY).status == 413
        assert b"as asked" in ask("parameter=refuse=as+asked").body
        assert (
            'inferences_total{model="table",status="200"} 6'
            in gateway.ask("/metrics").body.decode()
        )

        with flight.connect(gateway.flight) as connection:
            options = flight.FlightCallOptions(headers=[(b"tensorwire-query", b"output=text_out")])
            writer, reader = connection.do_exchange(
                flight.FlightDescriptor.for_path("table"), options
            )
            writer.begin(table.schema)
            writer.write_table(table)
            writer.done_writing()
            assert reader.read_all().to_pydict() == {"text_out": [[text] for text in texts]}


@pytest.fixture(scope="module")
def restricted(tmp_path_factory):
    options = ["--http-restricted-api=metadata,model-config:key=k"]
    options += ["--grpc-restricted-protocol=metadata,model-config:key=k"]
    options += ["--grpc-infer-response-compression-level=high"]
    with serving.triton(tmp_path_factory.mktemp("models"), "echo", options=options) as server:
        yield server


@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_inference_needs_no_metadata(restricted, scheme):
    """JSON would lose the NaNs' payloads, and Triton takes no FP16 in it."""
    halves, column = noise("f2", 30, 50), pa.record_batch({"INT8": pa.array([1, 2], pa.int8())})
    rows = pa.record_batch({"FP16": pa.FixedShapeTensorArray.from_numpy_ndarray(halves)})
    with serving.gateway("--backend", restricted.url(scheme), "--flight-listen", "0") as gateway:
        assert_same(infer(gateway, "FP16", halves).as_numpy("FP16_out"), halves)
        with flight.connect(gateway.flight) as connection:

            def exchange(batch):
                writer, reader = connection.do_exchange(flight.FlightDescriptor.for_path("echo"))
                writer.begin(batch.schema)
                writer.write_batch(batch)
                return reader.read_chunk().data

            assert_same(exchange(rows)["FP16_out"].to_numpy_ndarray(), halves)
            with pytest.raises(pa.ArrowException, match="unexpected shape"):
                exchange(column)


@pytest.mark.parametrize(
    ("scheme", "header"), [("http", "key"), ("grpc", "triton-grpc-protocol-key")]
)
def test_restricted_metadata_serves_only_the_client_that_may_see_it(restricted, scheme, header):
    flags = noise("?", 2, 2)
    with serving.gateway("--backend", restricted.url(scheme)) as gateway:
        for headers, status in [({}, 403), ({header: "k"}, 200), ({}, 403)]:
            answer = gateway.ask("/v2/models/echo/infer", npy(flags), content_type=NPY, **headers)
            assert answer.status == status and (status == 200 or b"names of" in answer.body)


def test_a_triton_that_compresses_its_answers(restricted):
    zeros = np.zeros((300, 300), "f4")
    with serving.gateway("--backend", restricted.url("grpc")) as gateway:
        assert_same(infer(gateway, "FP32", zeros).as_numpy("FP32_out"), zeros)
