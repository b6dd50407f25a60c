"""Measures a release build before a real Triton: its CPU a request, and a long mixed load.

usage: scripts/offline target/peer-clients/bin/python crates/gateway/interop/measure.py
"""

import http.client
import io
import json
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import serving
from numpy.typing import NDArray
from serving import Server

ROUTE, NPY = "/v2/models/image/infer", "application/x-npy"
CLIENTS, ROUNDS = 8, 1250


def npy(array: NDArray[np.float32]) -> bytes:
    out = io.BytesIO()
    np.save(out, array)
    return out.getvalue()


def cpu_seconds(server: Server) -> float:
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def resident_mib(server: Server) -> float:
    pages = int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / (1 << 20)


def cpu_ms(server: Server, body: bytes, count: int, **headers: str) -> float:
    connection, before = http.client.HTTPConnection(server.address), cpu_seconds(server)
    for _ in range(count):
        connection.request("POST", ROUTE, body, headers)
        response = connection.getresponse()
        assert response.status == 200 and response.read()
    return (cpu_seconds(server) - before) / count * 1000


def one_image(gateway: Server, triton: Server) -> None:
    image = np.random.default_rng(1).random((1, 3, 224, 224), np.float32)
    given = {"name": "pixels", "datatype": "FP32", "shape": image.shape}
    asked = {"parameters": {"binary_data_output": True}}
    text = json.dumps(asked | {"inputs": [given | {"data": image.ravel().tolist()}]}).encode()
    sized = given | {"parameters": {"binary_data_size": image.nbytes}}
    head = json.dumps(asked | {"inputs": [sized]}).encode()
    length = {"Inference-Header-Content-Length": str(len(head))}
    assert gateway.ask(ROUTE, text).body.endswith(image.tobytes())
    print("| the CPU for a 1x3x224x224 f32 request, and its echo | ms |\n|---|--:|")
    print(f"| from binary kserve | {cpu_ms(gateway, head + image.tobytes(), 2000, **length):.2f} |")
    print(f"| from npy | {cpu_ms(gateway, npy(image), 2000, **{'Content-Type': NPY}):.2f} |")
    print(f"| from JSON | {cpu_ms(gateway, text, 100):.1f} |")
    print(f"| Triton's own, from JSON | {cpu_ms(triton, text, 50):.1f} |")


def count_wrong(gateway: Server, seed: int) -> int:
    """Of ten requests, six convert, two infer, one is damaged and one is dropped halfway."""
    connection, wrong = http.client.HTTPConnection(gateway.address, timeout=30), 0
    generator, headers = np.random.default_rng(seed), {"Content-Type": NPY}
    for _ in range(ROUNDS // 5):
        array = generator.random((1, 4, 64, 64), np.float32)
        whole = npy(array)
        requests = [("/convert", whole), ("/convert", npy(np.asfortranarray(array)))] * 3
        for route, body in [*requests, (ROUTE, whole), (ROUTE, whole), (ROUTE, whole[:-1])]:
            connection.request("POST", route, body, headers)
            response = connection.getresponse()
            answer = response.read()
            if len(body) < len(whole):
                wrong += response.status != 400
            else:
                wrong += response.status != 200 or not (np.load(io.BytesIO(answer)) == array).all()
        dropped = http.client.HTTPConnection(gateway.address)
        dropped.request("POST", ROUTE, whole[:999], headers | {"Content-Length": str(len(whole))})
        dropped.close()
    return wrong


def long_load(gateway: Server) -> None:
    wrong, memory, start = 0, [], time.perf_counter()
    for fifth in range(5):
        with ThreadPoolExecutor(CLIENTS) as clients:
            seeds = range(fifth * CLIENTS, (fifth + 1) * CLIENTS)
            wrong += sum(clients.map(count_wrong, [gateway] * CLIENTS, seeds))
        memory.append(f"{resident_mib(gateway):.0f}")
    count, seconds = CLIENTS * ROUNDS * 10, time.perf_counter() - start
    print(f"{count} requests, {count / seconds:.0f} a second, {wrong} wrong")
    print(f"MiB after each fifth: {', '.join(memory)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as models, serving.triton(Path(models)) as backend:
        with serving.gateway("--backend", f"http://{backend.address}", profile="release") as server:
            one_image(server, backend)
            long_load(server)
