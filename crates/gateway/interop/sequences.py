"""Sums sequences on two real Tritons, while another model loads and the Tritons restart in turns.

usage: scripts/offline target/peer-clients/bin/python crates/gateway/interop/sequences.py [RESTARTS]
"""

import json
import queue
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import serving
import tritonclient.grpc
from serving import Server
from tritonclient.utils import InferenceServerException

CLIENTS, STEPS = 6, 8
# Adds a number to a sequence that has these parameters, and gives the sum.
Add = Callable[[int, dict[str, Any]], int]


@contextmanager
def over_http(gateway: Server) -> Iterator[Add]:
    def add(number: int, parameters: dict[str, Any]) -> int:
        given = {"name": "x", "datatype": "INT64", "shape": [1, 1], "data": [number]}
        request = json.dumps({"inputs": [given], "parameters": parameters}).encode()
        answer = gateway.ask("/v2/models/sum/infer", request)
        if answer.status != 200:
            raise InferenceServerException(answer.body.decode())
        return int(json.loads(answer.body)["outputs"][0]["data"][0])

    yield add


def inputs(number: int) -> list[Any]:
    given = tritonclient.grpc.InferInput("x", [1, 1], "INT64")
    return [given.set_data_from_numpy(np.array([[number]], np.int64))]


@contextmanager
def over_grpc(gateway: Server) -> Iterator[Add]:
    with tritonclient.grpc.InferenceServerClient(gateway.grpc) as client:
        yield (
            lambda number, parameters: (
                client.infer("sum", inputs(number), **parameters).as_numpy("x_out").item()
            )
        )


@contextmanager
def over_a_stream(gateway: Server) -> Iterator[Add]:
    answers = queue.Queue[Any]()

    def add(number: int, parameters: dict[str, Any]) -> int:
        client.async_stream_infer("sum", inputs(number), **parameters)
        result, error = answers.get(timeout=100)
        if error:
            raise error
        return int(result.as_numpy("x_out").item())

    with tritonclient.grpc.InferenceServerClient(gateway.grpc) as client:
        client.start_stream(lambda result, error: answers.put((result, error)))
        yield add


def is_exact(add: Add, sequence_id: int, generator: random.Random) -> bool:
    total = 0
    for step in range(STEPS):
        number = generator.randrange(1, 10**9)
        total += number
        ends = {"sequence_start": step == 0, "sequence_end": step == STEPS - 1}
        if add(number, {"sequence_id": sequence_id, **ends}) != total:
            return False
        time.sleep(0.01)
    return True


def load(gateway: Server, sequence_id: int, is_over: threading.Event) -> Counter[str]:
    """All its sequences have one id, so that a step that strays finds an old sum to add to."""
    connect = [over_http, over_grpc, over_a_stream][sequence_id % 3]
    generator, counts = random.Random(sequence_id), Counter[str]()
    while not is_over.is_set():
        try:
            with connect(gateway) as add:
                counts["exact" if is_exact(add, sequence_id, generator) else "wrong"] += 1
        except InferenceServerException:
            counts["refused"] += 1
            time.sleep(0.1)
    return counts


def run(folder: Path, restarts: int, scheme: str, profile: str) -> Counter[str]:
    """Counts the sequences by their outcome."""
    ports = [(serving.free_port(), serving.free_port()) for _ in range(2)]
    stacks, is_over = [ExitStack(), ExitStack()], threading.Event()

    def start(index: int) -> Server:
        stacks[index].close()
        serving.add_model(folder / str(index), "slow", {"x": "INT64"}, [1])
        triton = serving.triton(folder / str(index), "sum", ports=ports[index])
        return stacks[index].enter_context(triton)

    with stacks[0], stacks[1]:
        tritons = [start(0), start(1)]
        options = [f"--backend={triton.url(scheme)}" for triton in tritons]
        with (
            serving.gateway(*options, "--grpc-listen", "0", profile=profile) as gateway,
            ThreadPoolExecutor(CLIENTS) as clients,
        ):
            running = [clients.submit(load, gateway, 1 + own, is_over) for own in range(CLIENTS)]
            try:
                for restart in range(restarts):
                    # A Triton is not ready while it loads a model, and serves its others.
                    for triton in tritons:
                        for action in ["load", "unload"]:
                            answer = triton.ask(f"/v2/repository/models/slow/{action}", b"")
                            assert answer.status == 200, answer.body
                    # Every other time, it has no chance to finish what it has begun.
                    if restart // 2 % 2 == 0:
                        tritons[restart % 2].process.kill()
                    tritons[restart % 2] = start(restart % 2)
            finally:
                is_over.set()
    return sum((client.result() for client in running), Counter[str]())


if __name__ == "__main__":
    for scheme in ["http", "grpc"]:
        with tempfile.TemporaryDirectory() as models:
            counts = run(Path(models), int(sys.argv[1]) if sys.argv[1:] else 8, scheme, "release")
        print(f"{scheme}:", *(f"{counts[key]} {key}" for key in ["exact", "refused", "wrong"]))
        assert counts["exact"] and not counts["wrong"]
