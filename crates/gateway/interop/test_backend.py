"""A mock backend without the binary form, which fails in the way that its model's name says."""

import gzip
import json
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import serving
from conftest import NPY, npy


class Backend(BaseHTTPRequestHandler):
    def answer(self, status, value, **headers):
        self.server.routes.append(self.path)
        body = json.dumps(value).encode()
        if self.server.compresses:
            body, headers["Content-Encoding"] = gzip.compress(body), "gzip"
        self.send_response(status)
        for name, text in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        if self.path == "/v2":
            self.answer(*self.server.of_v2)
        else:
            self.answer(200, {"inputs": [{"name": "x"}]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        inputs = request["inputs"]
        match self.path.split("/")[3]:
            case "late":
                time.sleep(3)
            case "silent":
                pass
            case "refusing":
                self.answer(422, {"detail": "no"})
            case "moved":
                self.answer(307, {}, Location="/elsewhere")
            case "inexact":
                self.answer(200, {"outputs": [inputs[0] | {"data": [None, 1]}]})
            case _:
                self.answer(200, {"outputs": inputs, "parameters": request.get("parameters")})


@contextmanager
def backend(port=0, context=None):
    with ThreadingHTTPServer(("127.0.0.1", port), Backend) as server:
        server.routes, server.compresses, server.of_v2 = [], False, (200, {"extensions": []})
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def infer(gateway, model):
    body = npy(np.float32([0.1, -0.0]))
    return gateway.ask(
        f"/v2/models/{model}/infer", body, content_type=NPY, accept="application/json"
    )


@pytest.mark.parametrize(
    ("model", "status"),
    [("late", 504), ("silent", 502), ("moved", 502), ("inexact", 502), ("refusing", 422)]
    + [(name, 400) for name in ["..", "%2e%2e", "a%2Fb", "a%252Fb", "a%3Fb", "a%0D%0Ab", "%ff"]],
)
def test_each_failure_has_its_status(model, status):
    with backend() as mock:
        options = ["--backend", f"http://127.0.0.1:{mock.server_port}", "--backend-timeout", "1"]
        with serving.gateway(*options) as gateway:
            assert infer(gateway, model).status == status
            assert bool(mock.routes) == (status != 400) and "/elsewhere" not in mock.routes
            [output] = json.loads(infer(gateway, "a%20b").body)["outputs"]
            assert (output["name"], repr(output["data"])) == ("x", "[0.1, -0.0]")
            assert mock.routes[-1] == "/v2/models/a%20b/infer"


def test_answers_and_refusals_in_gzip_are_inflated():
    with (
        backend() as mock,
        serving.gateway("--backend", f"http://127.0.0.1:{mock.server_port}") as gateway,
    ):
        mock.compresses = True
        assert json.loads(infer(gateway, "echo").body)["outputs"][0]["data"] == [0.1, 0]
        assert json.loads(infer(gateway, "refusing").body) == {"detail": "no"}
        assert json.loads(gateway.ask("/v2/models/echo").body) == {"inputs": [{"name": "x"}]}


@pytest.mark.parametrize(
    "of_v2", [(200, {"name": "kserve", "version": "0.13.1"}), (403, {"error": "not for you"})]
)
def test_a_backend_that_may_lack_the_binary_form_gets_json(of_v2):
    with (
        backend() as mock,
        serving.gateway("--backend", f"http://127.0.0.1:{mock.server_port}") as gateway,
    ):
        mock.of_v2 = of_v2
        assert infer(gateway, "echo").status == 200


def test_parameters_pass_both_ways():
    given = {"name": "x", "datatype": "INT8", "shape": [1], "data": [1]}
    request = json.dumps({"inputs": [given], "parameters": {"k": 3}}).encode()
    with (
        backend() as mock,
        serving.gateway("--backend", f"http://127.0.0.1:{mock.server_port}") as gateway,
    ):
        assert json.loads(gateway.ask("/v2/models/echo/infer", request).body)["parameters"] == {
            "k": 3
        }


def test_it_serves_on_after_the_backend_restarts():
    port = serving.free_port()
    with serving.gateway("--backend", f"http://127.0.0.1:{port}") as gateway:
        for _ in range(2):
            assert infer(gateway, "echo").status == 502
            with backend(port):
                assert infer(gateway, "echo").status == 200


def test_https_needs_a_trusted_certificate(tmp_path):
    for name in ["own", "other"]:
        command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=mock".split()
        command += [
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-addext",
            "basicConstraints=CA:FALSE",
        ]
        command += ["-keyout", tmp_path / f"{name}.key", "-out", tmp_path / name]
        subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "own", tmp_path / "own.key")
    with backend(context=context) as mock:
        url = f"https://127.0.0.1:{mock.server_port}"
        for trusted, status in [("own", 200), ("other", 502)]:
            with serving.gateway(
                "--backend", url, SSL_CERT_FILE=str(tmp_path / trusted)
            ) as gateway:
                assert infer(gateway, "echo").status == status
