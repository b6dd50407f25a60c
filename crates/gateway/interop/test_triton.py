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


def test_a_sequence_stays_on_its_replica_and_a_dead_one_is_passed_over(triton, tmp_path):
    def step(gateway, sequence, is_start):
        query = f"parameter=sequence_id={sequence}&parameter=sequence_start={json.dumps(is_start)}"
        query += f"&parameter=sequence_end={json.dumps(not is_start)}"
        answer = gateway.ask(f"/v2/models/sum/infer?{query}", npy(np.int64([3])), content_type=NPY)
        assert answer.status == 200, answer.body
        return np.load(io.BytesIO(answer.body)).item()

    with serving.triton(tmp_path, "sum") as other:
        backends = [f"--backend=s*={url}" for url in [other.url("grpc"), triton.url("http")]]
        with serving.gateway(*backends) as gateway:
            for _ in range(2):
                for sequence in range(1, 9):
                    assert [step(gateway, sequence, is_start) for is_start in [True, False]] == [
                        3,
                        6,
                    ]
                if other.process.poll() is None:
                    assert json.loads(other.ask("/v2/models/sum/stats").body)["model_stats"][0][
                        "inference_count"
                    ]
                    other.process.terminate()
                    other.process.wait()
            assert (gateway.ask("/readyz").status, gateway.ask("/v2/models/echo").status) == (
                200,
                404,
            )
