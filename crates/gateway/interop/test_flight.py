"""Long exchanges, as pyarrow's users write them."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pytest
import serving
from conftest import NPY, eventually, metric, npy
from pyarrow import flight

MIB = 1 << 20


@contextmanager
def exchange(triton, schema, *options, model="echo", deltas=False, query=""):
    backend = "--backend", triton.url("http"), "--flight-listen", "0"
    writing = pa.ipc.IpcWriteOptions(emit_dictionary_deltas=deltas)
    with serving.gateway(*backend, *options) as gateway, flight.connect(gateway.flight) as client:
        headers = [(b"tensorwire-query", query.encode())]
        call = flight.FlightCallOptions(timeout=60, write_options=writing, headers=headers)
        writer, reader = client.do_exchange(flight.FlightDescriptor.for_path(model), call)
        writer.begin(schema, options=writing)
        yield gateway, writer, reader


def filled(value, size=MIB):
    row = np.full((1, size), value, "u1")
    return pa.record_batch({"UINT8": pa.FixedShapeTensorArray.from_numpy_ndarray(row)})


def value_of(chunk):
    [value] = np.unique(chunk.data["UINT8_out"].storage.field("data").values.to_numpy())
    return value


def last_of(words):
    return pa.record_batch({"text": pa.DictionaryArray.from_arrays([len(words) - 1], words)})


@pytest.mark.parametrize("deltas", [False, True])
def test_a_dictionary_is_replaced_or_extended(triton, deltas):
    schema, options = last_of(["a"]).schema, ["--max-request-bytes", "1MiB"]
    with exchange(triton, schema, *options, model="table", deltas=deltas) as (_, writer, reader):
        for index in range(30):
            numbers = list(map(str, range(index + 1)))
            first = "a" if deltas else f"{index}" * 100_000
            writer.write_batch(last_of([first, *numbers]))
            assert reader.read_chunk().data["text_out"].to_pylist() == [[b"%d" % index]]
        assert (writer.stats.num_dictionary_deltas > 0) == deltas


def test_a_sequence_starts_and_ends_once(triton):
    def sums(flag, *steps):
        batches = [pa.record_batch({"x": pa.array(step, pa.int64())}) for step in steps]
        query = f"parameter=sequence_id=41&parameter=sequence_{flag}=true"
        with exchange(triton, batches[0].schema, model="sum", query=query) as (_, writer, reader):
            for batch in batches:
                writer.write_batch(batch)
                yield reader.read_chunk().data["x_out"].to_pylist()

    assert list(sums("start", [], [1], [10], [100])) == [[], [[1]], [[11]], [[111]]]
    ending = sums("end", [1000], [5])
    assert next(ending) == [[1111]]
    with pytest.raises(pa.ArrowException, match="has ended the sequence"):
        next(ending)


def test_app_metadata_comes_back_in_its_place(triton):
    with exchange(triton, filled(0, 2).schema) as (_, writer, reader):
        writer.write_metadata(b"first")
        writer.write_with_metadata(filled(1, 2), b"row 1")
        writer.write_batch(filled(2, 2))
        writer.write_metadata(b"last")
        writer.done_writing()
        seen = [(chunk.data and value_of(chunk), chunk.app_metadata) for chunk in reader]
    assert seen == [(None, b"first"), (1, b"row 1"), (2, None), (None, b"last")]


def test_a_client_may_write_everything_before_it_reads(triton):
    """It writes for longer than the gateway waits for a client that does nothing."""
    with exchange(triton, filled(0).schema, "--timeout", "2") as (gateway, writer, reader):
        for value in range(40):
            writer.write_batch(filled(value))
            time.sleep(0.1)
        writer.done_writing()
        assert list(map(value_of, reader)) == list(range(40))
        eventually(lambda: metric(gateway, "memory_bytes") == 0)


def test_past_the_bound_it_gets_its_answers_so_far_and_the_reason(triton):
    options, values = ("--timeout", "2", "--max-memory-bytes", "64MiB"), []
    with exchange(triton, filled(0).schema, *options) as (gateway, writer, reader):
        for value in range(200):
            writer.write_batch(filled(value))
        assert metric(gateway, "memory_bytes") < 20 * MIB
        large = npy(np.zeros(15 * MIB, "u1"))
        assert gateway.ask("/convert", large, content_type=NPY).status == 200
        writer.done_writing()
        with pytest.raises(pa.ArrowException, match="read answers while"):
            for chunk in reader:
                values.append(value_of(chunk))
        assert len(values) >= 15 and values == list(range(int(metric(gateway, "inferences"))))


def test_a_slow_reader_only_slows_the_exchange(triton):
    options = "--timeout", "2", "--max-memory-bytes", "16MiB"
    with (
        exchange(triton, filled(0).schema, *options) as (_, writer, reader),
        ThreadPoolExecutor(1) as pool,
    ):

        def write():
            for value in range(30):
                writer.write_batch(filled(value))
            writer.done_writing()

        pool.submit(write)
        for value in range(30):
            assert value_of(reader.read_chunk()) == value
            time.sleep(0.1)


def test_a_refusal_reaches_a_client_that_is_still_writing(triton):
    """It lies behind answers that nobody reads yet."""
    column = pa.FixedShapeTensorArray.from_numpy_ndarray(np.zeros((1, MIB), "u1"))
    null = pa.record_batch({"UINT8": pa.nulls(1, column.type)})
    with exchange(triton, null.schema) as (_, writer, reader):
        for batch in [filled(1)] * 12 + [null] + [filled(1)] * 30:
            writer.write_batch(batch)
        writer.done_writing()
        with pytest.raises(pa.ArrowException, match="null"):
            reader.read_all()
