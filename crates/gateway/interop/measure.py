"""Measures the CPU that a release build takes for a request, before a real Triton and beside it.

usage: scripts/offline target/peer-clients/bin/python crates/gateway/interop/measure.py
"""

import http.client
import io
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import serving
import tritonclient.grpc
from numpy.typing import NDArray
from serving import Server

ROUTE, NPY = "/v2/models/image/infer", "application/x-npy"
IMAGE = np.random.default_rng(1).random((1, 3, 224, 224), np.float32)
Call = Callable[[], object]


def npy(array: NDArray[np.float32]) -> bytes:
    out = io.BytesIO()
    np.save(out, array)
    return out.getvalue()


def cpu_seconds(server: Server) -> float:
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def cpu_ms(server: Server, call: Call, count: int) -> float:
    """The median of five rounds."""
    rounds = []
    for _ in range(5):
        before = cpu_seconds(server)
        for _ in range(count):
            call()
        rounds.append((cpu_seconds(server) - before) / count * 1000)
    return sorted(rounds)[2]


def over_http(server: Server, body: bytes, headers: dict[str, str]) -> Call:
    connection = http.client.HTTPConnection(server.address)

    def call() -> None:
        connection.request("POST", ROUTE, body, headers)
        assert connection.getresponse().read().endswith(IMAGE.tobytes())

    return call


def over_grpc(server: Server) -> Call:
    client = tritonclient.grpc.InferenceServerClient(server.grpc)
    pixels = tritonclient.grpc.InferInput("pixels", IMAGE.shape, "FP32").set_data_from_numpy(IMAGE)

    def call() -> None:
        assert np.array_equal(client.infer("image", [pixels]).as_numpy("pixels_out"), IMAGE)

    return call


def main(triton: Server) -> None:
    given = {"name": "pixels", "datatype": "FP32", "shape": IMAGE.shape}
    asked = {"parameters": {"binary_data_output": True}}
    text = json.dumps(asked | {"inputs": [given | {"data": IMAGE.ravel().tolist()}]}).encode()
    sized = given | {"parameters": {"binary_data_size": IMAGE.nbytes}}
    head = json.dumps(asked | {"inputs": [sized]}).encode()
    length = {"Inference-Header-Content-Length": str(len(head))}
    forms: dict[str, Callable[[Server], Call]] = {
        "binary": lambda server: over_http(server, head + IMAGE.tobytes(), length),
        "npy": lambda server: over_http(server, npy(IMAGE), {"Content-Type": NPY}),
        "gRPC": over_grpc,
        "JSON": lambda server: over_http(server, text, {}),
    }
    print("| the request | to an HTTP backend | to a gRPC backend | Triton's own |")
    for name, form in forms.items():
        count, times = 30 if name == "JSON" else 400, []
        for scheme in ["http", "grpc"]:
            options = "--backend", triton.url(scheme), "--grpc-listen", "0"
            with serving.gateway(*options, profile="release") as gateway:
                times.append(cpu_ms(gateway, form(gateway), count))
        times += [] if name == "npy" else [cpu_ms(triton, form(triton), count)]
        print(f"| {name} |", *(f"{time:.2f} ms |" for time in times), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as models, serving.triton(Path(models), "image") as backend:
        main(backend)
