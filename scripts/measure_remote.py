"""Times URLs beside obstore, pyarrow and polars, on MinIO with 20 ms added to each request.

usage, after a release build: scripts/peers scripts/with-minio python scripts/measure_remote.py
With --far it times only a download, with 50 ms added and 10 MiB/s on each connection.
"""

import asyncio
import contextlib
import io
import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import obstore
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy as st
from measuring import GIB, MIB, TENSORWIRE, best_seconds, noise, peak_heap_mib, tensorwire
from obstore.store import S3Store
from pyarrow.fs import S3FileSystem

IS_FAR = "--far" in sys.argv
DELAY, BYTES_A_SECOND = (0.05, 10 * MIB) if IS_FAR else (0.02, None)
PARTS, ROUNDS = 200, 5
PIECE, PIECES_AT_A_TIME = (4 * MIB, 64) if IS_FAR else (8 * MIB, 12)


def pass_on(source: socket.socket, target: socket.socket, is_new: list[bool], asks: bool) -> None:
    """The kernel moves the bytes. What a client sends after an answer is a new request."""
    out, into = os.pipe()
    due = 0.0
    with contextlib.suppress(OSError):
        while count := os.splice(source.fileno(), into, MIB):
            if asks and is_new[0]:
                time.sleep(DELAY)
            if BYTES_A_SECOND:
                due = max(due, time.monotonic() - 0.01) + count / BYTES_A_SECOND
                time.sleep(max(0, due - time.monotonic()))
            is_new[0] = not asks
            while count:
                count -= os.splice(out, target.fileno(), count)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)
    os.close(out)
    os.close(into)


def relay(listener: socket.socket, port: int) -> None:
    while True:
        client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
        is_new = [True]
        for source, target in (client, server), (server, client):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            arguments = (source, target, is_new, source is client)
            threading.Thread(target=pass_on, args=arguments, daemon=True).start()


async def download(store: S3Store, key: str, path: Path) -> None:
    size, turns = obstore.head(store, key)["size"], asyncio.Semaphore(PIECES_AT_A_TIME)
    with path.open("wb") as file:

        async def fetch(start: int) -> None:
            async with turns:
                end = min(start + PIECE, size)
                piece = await obstore.get_range_async(store, key, start=start, end=end)
                os.pwrite(file.fileno(), piece, start)

        await asyncio.gather(*map(fetch, range(0, size, PIECE)))


def measure_checkpoint(store: S3Store, folder: Path) -> None:
    source, copy, url = folder / "m.safetensors", folder / "c.safetensors", "s3://one/m.safetensors"
    st.save_file(dict.fromkeys((f"t{n}" for n in range(300)), noise(GIB // 1200)), source)
    ours, plain = best_seconds(
        [
            lambda: tensorwire("convert", source, "-o", url),
            lambda: obstore.put(store, "plain", source, chunk_size=PIECE),
        ],
        lambda: obstore.delete(store, ["plain", "m.safetensors"]),
        ROUNDS,
    )
    heap = peak_heap_mib("convert", source, "-o", url)
    print(f"upload: {ours:.2f} s in {heap:.0f} MiB; obstore {plain:.2f} s")
    ours, plain = best_seconds(
        [
            lambda: tensorwire("convert", url, "-o", copy),
            lambda: asyncio.run(download(store, "m.safetensors", copy)),
        ],
        lambda: copy.unlink(missing_ok=True),
        ROUNDS,
    )
    heap = peak_heap_mib("convert", url, "-o", copy)
    print(f"download: {ours:.2f} s in {heap:.0f} MiB; obstore {plain:.2f} s")
    heap = peak_heap_mib("convert", url, "-o", "s3://two/m.safetensors")
    print(f"bucket to bucket: {heap:.0f} MiB")


def measure_far(direct: S3Store, store: S3Store, folder: Path) -> None:
    copy, url = folder / "c.safetensors", "s3://one/m.safetensors"
    tensors = dict.fromkeys((f"t{n}" for n in range(300)), noise(GIB // 1200))
    obstore.put(direct, "m.safetensors", st.save(tensors))
    ours, plain = best_seconds(
        [
            lambda: tensorwire("convert", url, "-o", copy, "--memory", "1GiB"),
            lambda: asyncio.run(download(store, "m.safetensors", copy)),
        ],
        lambda: copy.unlink(missing_ok=True),
        rounds=2,
    )
    print(f"download with 1 GiB: {ours:.2f} s; obstore {plain:.2f} s")


def measure_table(store: S3Store, folder: Path) -> None:
    def lists(width: int) -> pa.Array:
        return pa.FixedSizeListArray.from_arrays(noise(1000 * width), width)

    table = pa.table({"id": np.arange(1000), "embedding": lists(384), "other": lists(256)})
    pq.write_table(table, part := io.BytesIO(), use_dictionary=False)
    for number in range(PARTS):
        obstore.put(store, f"table/part-{number}.parquet", part.getvalue())
    output, endpoint = folder / "e.npy", os.environ["AWS_ENDPOINT_URL"]
    command = [TENSORWIRE, "convert", "s3://one/table", "--select", "embedding", "-o", str(output)]

    def with_pyarrow() -> None:
        files = S3FileSystem(endpoint_override=endpoint)
        column = pq.read_table("one/table", columns=["embedding"], filesystem=files).column(0)
        np.save(output, column.combine_chunks().flatten().to_numpy().reshape(-1, 384))

    def with_polars() -> None:
        frame = pl.scan_parquet("s3://one/table/*.parquet").select("embedding").collect()
        np.save(output, frame.to_series().to_numpy())

    ours, arrow, polars = best_seconds(
        [
            lambda: subprocess.run(command, check=True, capture_output=True),
            with_pyarrow,
            with_polars,
        ],
        lambda: output.unlink(missing_ok=True),
        ROUNDS,
    )
    print(f"one column: {ours:.2f} s; pyarrow {arrow:.2f} s; polars {polars:.2f} s")


def measure_listing(url: str) -> None:
    command = [TENSORWIRE, "inspect", url]
    [seconds] = best_seconds(
        [lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL)], list, ROUNDS
    )
    print(f"inspect {url}: {seconds:.2f} s, or {seconds / DELAY:.0f} round trips")


def main() -> None:
    direct = S3Store("one", client_options={"allow_http": True})
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    port = int(os.environ["AWS_ENDPOINT_URL"].rsplit(":", 1)[1])
    multiprocessing.Process(target=relay, args=(listener, port), daemon=True).start()
    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{listener.getsockname()[1]}"
    store = S3Store("one", client_options={"allow_http": True})
    with tempfile.TemporaryDirectory() as folder:
        if IS_FAR:
            return measure_far(direct, store, Path(folder))
        measure_checkpoint(store, Path(folder))
        measure_table(store, Path(folder))
        weights = Path(folder, "w.safetensors")
        st.save_file(dict.fromkeys((f"t{n}" for n in range(2 * PARTS)), noise(MIB // 8)), weights)
        shards = "s3://one/shards"
        tensorwire("convert", weights, "-o", f"{shards}/m.safetensors", "--max-shard-size", "1MiB")
        measure_listing("s3://one/table")
        measure_listing(shards)


if __name__ == "__main__":
    main()
