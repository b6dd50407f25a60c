"""Clients with their own FlatBuffers tables, through the gateway, to a real Triton."""

import json
import subprocess

import pytest
import serving
from serving import HERE, ROOT

SCHEMA = HERE / "own_schema.fbs"
FLATBUFFERS = ROOT / "target" / "flatbuffers"
MESSAGE = "application/x-flatbuffer-message"


@pytest.fixture(scope="module", params=["http", "grpc"])
def gateway(triton, request):
    options = ["--backend", triton.url(request.param), "--root", "Response"]
    with serving.gateway(*options, "--schema", str(SCHEMA)) as server:
        yield server


def flatc(folder, *arguments):
    options = ["--no-warnings", "-I", ROOT / "schema", "-o", folder]
    subprocess.run([FLATBUFFERS / "bin" / "flatc", *options, *arguments], check=True)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("client")
    flatc(folder, "--cpp", "--gen-all", SCHEMA)
    includes = ["-I", folder, "-I", ROOT / "schema/helpers", "-isystem", FLATBUFFERS / "include"]
    build = ["c++", "-std=c++17", "-Wall", "-Werror", *includes, HERE / "own_schema.cpp"]
    subprocess.run([*build, "-o", folder / "client"], check=True)
    return folder / "client"


def test_a_client_in_cpp_gets_every_bit_back(gateway, client):
    headers = subprocess.check_output([client, gateway.address.split(":")[1]], text=True)
    assert 'no inputs of the model are left out: "id"' in headers


@pytest.fixture
def call(gateway, tmp_path):
    def call(model, request, value, response):
        (tmp_path / "m.json").write_text(json.dumps(value))
        flatc(tmp_path, "--binary", "--root-type", f"app.{request}", SCHEMA, tmp_path / "m.json")
        route = f"/v2/models/{model}/infer?input-root={request}&root={response}"
        answer = gateway.ask(route, (tmp_path / "m.bin").read_bytes(), Content_Type=MESSAGE)
        if answer.status != 200:
            return answer.status, json.loads(answer.body)["error"]
        (tmp_path / "m.bin").write_bytes(answer.body)
        options = ["--json", "--strict-json", "--raw-binary", "--root-type", f"app.{response}"]
        flatc(tmp_path, *options, SCHEMA, "--", tmp_path / "m.bin")
        return json.loads((tmp_path / "m.json").read_text()), answer.headers["tensorwire-notice"]

    return call


def test_a_vector_of_tensors_stands_for_all_inputs_and_all_outputs(call):
    byte = {"type_type": "Int", "type": {"bitWidth": 8}, "shape": [{"size": 1}, {"size": 2}]}
    byte |= {"data": {"offset": 0, "length": 2}, "cells": [7, 255]}
    answer = call("echo", "Batch", {"tensors": [byte | {"extension": {"name": "UINT8"}}]}, "Batch")
    assert answer == ({"tensors": [byte | {"extension": {"name": "UINT8_out"}}]}, None)


def test_plain_fields_fit_a_batch_of_one_exactly_or_not_at_all(call):
    answer, notice = call("table", "Row", {"x": -5, "text": "é"}, "Answer")
    assert answer == {"x_out": -5} and notice.endswith('left out: "text_out"')
    status, message = call("table", "Row", {"x": 2**40, "text": ""}, "Answer")
    assert status == 422 and "i32 has no value" in message
    status, message = call("table", "Row", {"x": 1, "text": ""}, "Response")
    assert status == 422 and "?root" in message
    status, message = call("table", "Row", {}, "Gone")
    assert status == 422 and "Gone" in message


def test_no_message_of_a_log_is_passed_over(gateway, tmp_path):
    (tmp_path / "m.json").write_text('{"x": 1, "text": ""}')
    options = ["--binary", "--size-prefixed", "--root-type", "app.Row"]
    flatc(tmp_path, *options, SCHEMA, tmp_path / "m.json")
    route = "/v2/models/table/infer?input-root=Row&root=Answer&size-prefixed"
    answer = gateway.ask(route, (tmp_path / "m.bin").read_bytes() * 2, Content_Type=MESSAGE)
    assert answer.status == 422 and b"comes twice" in answer.body


def test_a_request_names_no_schema_and_damage_is_its_own_fault(gateway):
    route = "/v2/models/image/infer"
    assert gateway.ask(f"{route}?schema=x.fbs", b"\4\0\0\0", Content_Type=MESSAGE).status == 400
    assert gateway.ask(route, b"\4\0\0\0" * 5, Content_Type=MESSAGE).status == 400
    tensor = b'{"name": "x", "dtype": "u8", "shape": [], "data": 3}'
    made = gateway.ask("/convert?root=Row", tensor, Content_Type="application/json", Accept=MESSAGE)
    options = {"Content_Type": MESSAGE, "Accept": "application/json"}
    assert (
        json.loads(gateway.ask("/convert?input-root=Row", made.body, **options).body)["data"] == 3
    )
