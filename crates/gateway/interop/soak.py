"""Loads a release build over HTTP, gRPC and Flight, while two real Tritons restart in turns.

usage: scripts/offline target/peer-clients/bin/python crates/gateway/interop/soak.py [RESTARTS]
"""

import http.client
import io
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import serving
import tritonclient.grpc
from measure import NPY, ROUTE, npy
from numpy.typing import NDArray
from pyarrow import flight
from serving import Server
from tritonclient.utils import InferenceServerException

CAP_MIB, CLIENTS = 256, 12
Image = NDArray[np.float32]
Echo = Callable[[Image], Image]


class RefusalError(Exception):
    pass


def over_http(gateway: Server) -> Echo:
    connection = http.client.HTTPConnection(gateway.address, timeout=100)

    def echo(image: Image) -> Image:
        whole, headers = npy(image), {"Content-Type": NPY}
        dropped = http.client.HTTPConnection(gateway.address)
        dropped.request("POST", ROUTE, whole[:999], headers | {"Content-Length": str(len(whole))})
        dropped.close()
        connection.request("POST", ROUTE, whole, headers)
        response = connection.getresponse()
        body = response.read()
        if response.status != 200:
            raise RefusalError(response.status, body)
        return np.asarray(np.load(io.BytesIO(body)))

    return echo


def over_grpc(gateway: Server) -> Echo:
    client = tritonclient.grpc.InferenceServerClient(gateway.grpc)

    def echo(image: Image) -> Image:
        pixels = tritonclient.grpc.InferInput("pixels", image.shape, "FP32").set_data_from_numpy(
            image
        )
        return np.asarray(
            client.infer("image", [pixels], client_timeout=100).as_numpy("pixels_out")
        )

    return echo


def over_flight(gateway: Server) -> Echo:
    connection = flight.connect(gateway.flight)

    def echo(image: Image) -> Image:
        options = flight.FlightCallOptions(timeout=100)
        writer, reader = connection.do_exchange(flight.FlightDescriptor.for_path("image"), options)
        batch = pa.record_batch({"pixels": pa.FixedShapeTensorArray.from_numpy_ndarray(image)})
        writer.begin(batch.schema)
        writer.write_batch(batch[:1])
        writer.write_batch(batch[1:])
        writer.done_writing()
        rows = reader.read_all()["pixels_out"].combine_chunks().storage.field("data")
        return np.asarray(rows.flatten().to_numpy()).reshape(-1, *image.shape[1:])

    return echo


def load(gateway: Server, seed: int, is_over: threading.Event) -> Counter[str]:
    """Any other exception than a refusal is a missing answer, and ends the soak."""
    connect = [over_http, over_grpc, over_flight][seed % 3]
    echo, generator, counts = connect(gateway), np.random.default_rng(seed), Counter[str]()
    while not is_over.is_set():
        side = 700 if generator.random() < 0.02 else int(generator.integers(16, 100))
        image = generator.random((2, 3, side, side), np.float32)
        try:
            outcome = "exact" if np.array_equal(echo(image), image) else "wrong"
        except (RefusalError, InferenceServerException, pa.ArrowException) as refusal:
            outcome = f"refused: {str(refusal)[:110]}"
        counts[f"{connect.__name__}, {outcome}"] += 1
    return counts


def main(folder: Path, restarts: int) -> None:
    ports = [(serving.free_port(), serving.free_port()) for _ in range(2)]
    stacks, is_over = [ExitStack(), ExitStack()], threading.Event()

    def start(index: int) -> Server:
        stacks[index].close()
        return stacks[index].enter_context(
            serving.triton(folder / str(index), "image", ports=ports[index])
        )

    options = ["--backend", start(0).url("http"), "--backend", start(1).url("grpc")]
    options += ["--flight-listen", "0", "--grpc-listen", "0", "--max-memory-bytes", f"{CAP_MIB}MiB"]
    with stacks[0], stacks[1], serving.gateway(*options, profile="release") as gateway:
        with ThreadPoolExecutor(CLIENTS) as clients:
            running = [clients.submit(load, gateway, seed, is_over) for seed in range(CLIENTS)]
            try:
                for restart in range(restarts):
                    time.sleep(5)
                    start(restart % 2)
            finally:
                is_over.set()
        counts = sum((client.result() for client in running), Counter[str]())
        print(*(f"{count:7} {outcome}" for outcome, count in sorted(counts.items())), sep="\n")
        print(f"at most {gateway.peak_mib()} MiB resident, under a cap of {CAP_MIB}")
        assert gateway.peak_mib() < CAP_MIB and not any(
            outcome.endswith("wrong") for outcome in counts
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as models:
        main(Path(models), int(sys.argv[1]) if sys.argv[1:] else 10)
