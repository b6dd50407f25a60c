"""Two real Tritons behind one gateway."""

import http.client
import io
import json
import queue
import socket
import uuid

import numpy as np
import pytest
import sequences
import serving
import tritonclient.grpc
from conftest import NPY, eventually, npy
from test_transparency import MODULES, connect, outcome
from tritonclient.utils import shared_memory


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("models") for _ in range(2)]
    for folder in folders:
        serving.add_model(folder, "slow", {"x": "INT64"}, [1])
    with serving.triton(folders[0], "sum") as first, serving.triton(folders[1], "sum") as second:
        yield first, second


def before(*urls):
    backends = [f"--backend={url}" for url in urls]
    return serving.gateway(*backends, "--grpc-listen", "0", "--allow-admin")


def have(pair, model):
    return [triton.ask(f"/v2/models/{model}/ready").status == 200 for triton in pair]


def step(gateway, sequence, number, *flags):
    query = f"parameter=sequence_id={sequence}"
    query += "".join(f"&parameter=sequence_{flag}=true" for flag in flags)
    answer = gateway.ask(f"/v2/models/sum/infer?{query}", npy(np.int64([number])), content_type=NPY)
    return np.load(io.BytesIO(answer.body)).item() if answer.status == 200 else answer.body


def test_sums_are_exact_or_refused_while_models_load_and_replicas_restart(tmp_path):
    counts = sequences.run(tmp_path, 1, "http", "debug")
    assert counts["exact"] and counts["refused"] and not counts["wrong"], counts


def test_gateways_agree_on_a_sequences_replica(pair):
    urls = [triton.url(scheme) for triton in pair for scheme in MODULES]
    with before(*urls) as one, before(*reversed(urls)) as other:
        for sequence in range(1, 9):
            assert step(one, sequence, 1, "start") == 1
            with sequences.over_a_stream(other) as add:
                assert add(10, {"sequence_id": sequence}) == 11
            assert step(other, sequence, 100, "end") == 111
    for triton in pair:
        [statistics] = json.loads(triton.ask("/v2/models/sum/stats").body)["model_stats"]
        assert statistics["inference_count"]


def test_only_what_is_in_no_sequence_passes_over_a_dead_replica(triton):
    urls = [triton.url("http"), f"http://127.0.0.1:{serving.free_port()}"]
    with serving.gateway(*(f"--backend=[st]*={url}" for url in urls)) as gateway:
        sums = [step(gateway, sequence, 3, "start", "end") for sequence in range(1, 9)]
        refusals = [total for total in sums if total != 3]
        assert 3 in sums and refusals and all(b"its sequence" in text for text in refusals), sums
        for _ in range(4):
            answer = gateway.ask("/v2/models/table/infer", npy(np.int64([3])), content_type=NPY)
            assert answer.status == 200
        assert [gateway.ask(route).status for route in ["/readyz", "/v2/models/echo"]] == [200, 404]


@pytest.mark.parametrize("scheme", MODULES)
def test_a_frozen_replica_holds_up_no_probe(triton, scheme):
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        url = f"{scheme}://127.0.0.1:{frozen.getsockname()[1]}"
        with before(url, triton.url(scheme)) as gateway:
            for route in ["/readyz", "/v2/health/live", "/v2/models/sum/ready"] * 2:
                assert gateway.ask(route).status == 200
        with before(url) as gateway:
            assert gateway.ask("/readyz").status == 503


def test_a_stream_goes_to_a_replica_that_has_the_model(triton, pair):
    answers = queue.Queue()
    with before(triton.url("grpc"), *(lacking.url("grpc") for lacking in pair)) as gateway:
        for _ in range(10):
            with tritonclient.grpc.InferenceServerClient(gateway.grpc) as client:
                assert client.is_model_ready("table")
                client.start_stream(lambda result, error: answers.put(error))
                for number in range(2):
                    client.async_stream_infer("table", sequences.inputs(number))
                    assert answers.get(timeout=30) is None


@pytest.mark.parametrize("front", MODULES)
def test_a_change_reaches_the_replicas_of_both_protocols(pair, front):
    tensors = {"data_type": "TYPE_INT8", "dims": [1]}
    config = {"backend": "python", "input": [{"name": "x", **tensors}]}
    config = json.dumps(config | {"output": [{"name": "x_out", **tensors}]})
    files = {"file:1/model.py": (serving.HERE / "triton_echo.py").read_bytes()}
    files["file:1/weights"] = bytes(5 << 20)
    with (
        before(pair[0].url("http"), pair[1].url("grpc")) as gateway,
        connect(front, gateway) as client,
    ):
        client.load_model("sent", config=config, files=files)
        assert have(pair, "sent") == [True, True]
        client.unload_model("sent", unload_dependents=True)
        eventually(lambda: have(pair, "sent") == [False, False])
        for is_on in [False, True]:
            client.update_log_settings({"log_warning": is_on})
            for triton in pair:
                assert json.loads(triton.ask("/v2/logging").body)["log_warning"] == is_on


@pytest.mark.parametrize("front", MODULES)
def test_a_region_is_registered_once_with_a_server_that_is_named_twice(pair, front):
    name = uuid.uuid4().hex
    region = shared_memory.create_shared_memory_region(name, f"/{name}", 8)

    def register(client):
        client.register_system_shared_memory(name, f"/{name}", 8)

    def registered():
        route = f"/v2/systemsharedmemory/region/{name}/status"
        return [triton.ask(route).status == 200 for triton in pair]

    with (
        before(pair[0].url("http"), pair[0].url("grpc"), pair[1].url("grpc")) as gateway,
        connect(front, gateway) as client,
    ):
        register(client)
        assert registered() == [True, True]
        assert "already" in outcome(register, client)[1]
        client.unregister_system_shared_memory(name)
        assert registered() == [False, False]
    shared_memory.destroy_shared_memory_region(region)


def test_a_load_goes_on_when_its_client_hangs_up_and_the_gateway_stops(pair):
    def is_loading(triton):
        return b"LOADING" in triton.ask("/v2/repository/index", b"").body

    with before(*(triton.url("http") for triton in pair)) as gateway:
        connection = http.client.HTTPConnection(gateway.address)
        connection.request("POST", "/v2/repository/models/slow/load", b"")
        eventually(lambda: any(map(is_loading, pair)))
        connection.close()
    assert have(pair, "slow") == [True, True]


def test_a_change_that_misses_a_replica_says_so(pair):
    with before(f"http://127.0.0.1:{serving.free_port()}", pair[0].url("grpc")) as gateway:
        answer = gateway.ask("/v2/repository/models/raw/load", b"")
    assert answer.status == 502 and b"only 1 of 2" in answer.body
    assert have(pair, "raw") == [True, False]
