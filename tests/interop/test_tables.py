"""Folders of parts, nulls and structs, as pyarrow and DuckDB write them."""

import os
import resource
import struct
import subprocess
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
from conftest import BUILT, assert_same, convert, tensorwire
from flatbuffers.table import Table

ROWS = np.arange(24, dtype="f4").reshape(6, 4)
FLOATS = pa.list_(pa.float32())


def written(path, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write = pq.write_table if path.endswith(".parquet") else feather.write_feather
    write(pa.table(columns), path)
    return path


def arrays(source, *options):
    return dict(np.load(convert(source, "out.npz", *options)))


@pytest.mark.parametrize("writer", ["pyarrow", "duckdb"])
def test_a_partitioned_table_has_its_keys_as_columns(writer):
    keys = ["a/b", "x=y", "größe", "a/b", "1 2", "100%"]
    table = pa.table({"id": range(6), "e": pa.array(ROWS.tolist(), FLOATS), "key": keys})
    if writer == "pyarrow":
        pq.write_to_dataset(table, "table", partition_cols=["key"])
    else:
        duckdb.from_arrow(table).write_parquet("table", partition_by=["key"])
    read = arrays("table")
    assert sorted(read["id"]) == list(range(6))
    assert_same(read["e"], ROWS[read["id"]])
    assert read["key"].tolist() == [keys[row] for row in read["id"]]


def test_no_join_pairs_the_wrong_rows():
    parts = [written("d/0.parquet", id=[0, 1]), written("d/1.parquet", id=[2], e=[2.0])]
    parts.append(written("d/2.parquet", e=[3.0, 4.0]))
    for inputs in [parts, ["d"]]:
        said = tensorwire("convert", *inputs, "--concat", "-o", "a.npz", status=1)
        assert "lacks the column" in said and not Path("a.npz").exists()


def test_parts_of_unlike_types_are_refused_only_if_that_column_is_read():
    written("d/0.parquet", id=[0], x=[1])
    written("d/1.parquet", id=[1], x=["a"])
    assert "1.parquet" in tensorwire("convert", "d", "-o", "a.npz", status=1)
    assert arrays("d", "--select", "id")["id"].tolist() == [0, 1]


def test_many_parts_need_few_open_files():
    for part in range(300):
        written(f"d/part-{part}.parquet", id=[part], e=pa.array([[part, 0]], FLOATS))

    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    command = [BUILT / "tensorwire", "convert", "d", "-o", "a.parquet"]
    subprocess.run(command, check=True, preexec_fn=few_files)
    assert pq.read_table("a.parquet").to_pydict() == {
        "id": list(range(300)),
        "e": [[part, 0] for part in range(300)],
    }


@pytest.mark.parametrize("path", ["a.parquet", "a.arrow"])
def test_nulls_are_dropped_filled_or_refused(path):
    e = pa.array([[1, 2], None, [5, None], [7, 8], [9, 10]], FLOATS)
    written(path, id=[0, 1, 2, 3, None], e=e)
    said = tensorwire("convert", path, "-o", "a.npz", status=1)
    assert "--drop-nulls" in said and "--fill-null" in said
    assert "3 of 5" in tensorwire("convert", path, "--drop-nulls", "-o", "a.npz")
    assert [one.tolist() for one in np.load("a.npz").values()] == [[0, 3], [[1, 2], [7, 8]]]
    assert arrays(path, "--drop-nulls", "--select", "id")["id"].tolist() == [0, 1, 2, 3]
    filled = arrays(path, "--fill-null", "-1")
    assert filled["id"].tolist() == [0, 1, 2, 3, -1]
    assert filled["e"].tolist() == [[1, 2], [-1, -1], [5, -1], [7, 8], [9, 10]]
    assert "0.5" in tensorwire("convert", path, "--fill-null", "0.5", "-o", "a.npz", status=1)
    assert arrays(path, "--slice", "3:4")["e"].tolist() == [[7, 8]]


@pytest.mark.parametrize("seed", range(4))
def test_dropped_rows_are_those_that_pyarrow_drops(seed):
    random, rows = np.random.default_rng(seed), 20_000
    share = [0.001, 0.1, 0.5, 0.99][seed]
    e = pa.FixedSizeListArray.from_arrays(random.random(rows * 3), 3)
    e = pa.array(e.to_pylist(), pa.list_(pa.float64()), mask=random.random(rows) < share)
    text = pa.array(np.arange(rows).astype(str), mask=random.random(rows) < share / 2)
    table = pa.table({"id": range(rows), "e": e, "text": text})
    Path("d").mkdir()
    pq.write_table(table[:7000], "d/0.parquet", row_group_size=3000)
    pq.write_table(table[7000:], "d/1.parquet")
    read = pq.read_table(convert("d", "a.parquet", "--drop-nulls"))
    assert read.to_pydict() == table.drop_null().to_pydict()


@pytest.mark.parametrize("path", ["a.parquet", "a.arrow"])
def test_a_struct_gives_its_fields(path):
    written(path, meta=[{"e": [1.0, 2.0], "in": {"n": 7}}, None, {"e": [3.0, 4.0], "in": {"n": 8}}])
    read = arrays(path, "--drop-nulls")
    assert {name: one.tolist() for name, one in read.items()} == {
        "meta.e": [[1, 2], [3, 4]],
        "meta.in.n": [7, 8],
    }
    assert list(arrays(path, "--select", "meta", "--drop-nulls")) == list(read)
    assert "null" in tensorwire("convert", path, "--select", "meta.in.n", "-o", "a.npy", status=1)


def test_each_column_keeps_its_layout():
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(ROWS)
    written("a.parquet", id=range(6), lists=pa.array(ROWS.tolist(), FLOATS), tensors=tensors)
    said = tensorwire("convert", "a.parquet", "--slice", "...,:2", "-o", "b.parquet", status=1)
    assert "--only" in said and "--rows one" in said
    table = pq.read_table(convert("a.parquet", "b.parquet", "--slice", ":,:2", "--except", "id"))
    assert table["id"].to_pylist() == list(range(6))
    assert table["lists"].to_pylist() == ROWS[:, :2].tolist()
    assert not isinstance(table["lists"].type, pa.BaseExtensionType)
    assert_same(table["tensors"].chunk(0).to_numpy_ndarray(), ROWS[:, :2])


def test_a_uuid_that_becomes_binary_is_told():
    duckdb.sql("SELECT uuid() AS id").write_parquet("a.parquet")
    assert "uuid" in tensorwire("convert", "a.parquet", "-o", "b.fbb").lower()
    assert tensorwire("convert", "a.parquet", "-o", "b.parquet") == ""
    assert duckdb.sql("SELECT typeof(id) FROM 'b.parquet'").fetchall() == [("UUID",)]


@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_a_part_with_only_nulls_takes_the_type_of_the_others(format):
    written(f"d/0.{format}", id=[None], e=[None])
    written(f"d/1.{format}", id=[1, 2], e=[[1.0, 2.0], [3.0, 4.0]])
    assert arrays("d", "--drop-nulls")["id"].tolist() == [1, 2]
    assert arrays("d", "--fill-null", "0")["e"].tolist() == [[0, 0], [1, 2], [3, 4]]
    assert "null" in tensorwire("inspect", f"d/0.{format}", status=1).lower()


def bytes_read():
    """By this process, and by the children that it has waited for."""
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.parametrize("format", ["parquet", "arrow"])
@pytest.mark.parametrize("in_struct", [False, True])
def test_a_wide_table_is_read_once_and_not_for_each_column(format, in_struct):
    values = np.random.default_rng(0).random((100, 12, 200))
    for part in range(12):
        columns = {f"c{at}": values[at, part] for at in range(100)}
        if in_struct:
            columns = {"s": pa.StructArray.from_arrays(list(columns.values()), list(columns))}
        written(f"d/{part}.{format}", **columns)
    before = bytes_read()
    convert("d", "a.npz")
    assert bytes_read() - before < 3 * sum(path.stat().st_size for path in Path("d").iterdir())
    assert_same(np.stack(list(np.load("a.npz").values())), values.reshape(100, -1))


@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_stored_bytes_justify_a_mask_of_ones_unless_a_limit_is_set(format):
    def copies(folder, **columns):
        os.mkdir(folder)
        write = pq.write_table if format == "parquet" else feather.write_feather
        write(pa.table(columns), f"{folder}/0.{format}", compression="zstd")
        for part in range(1, 300):
            os.link(f"{folder}/0.{format}", f"{folder}/{part}.{format}")
        return folder

    mask = pa.FixedSizeListArray.from_arrays(np.ones(4 << 20, "i8"), 4096)
    table = copies("table", mask=mask, score=np.random.default_rng(0).random(1024))
    assert "307200" in tensorwire("inspect", table)
    assert "expansion" in tensorwire("inspect", table, "--max-expansion-bytes", "8GiB", status=1)
    bomb = copies("bomb", mask=pa.FixedSizeListArray.from_arrays(np.zeros(8 << 20, "i8"), 4 << 20))
    assert "expansion" in tensorwire("inspect", bomb, status=1)


def test_one_long_row_among_short_ones_is_measured_before_it_is_decoded():
    offsets = np.append(np.arange(1000), 1_000_000).astype("i4")
    keys = pa.DictionaryArray.from_arrays(np.zeros(1_000_000, "i1"), [""])
    written("a.parquet", t=pa.ListArray.from_arrays(offsets, keys))
    options = ["--select", "t.0", "--ragged", "-o", "a.fb", "--max-expansion-bytes"]
    assert "expansion" in tensorwire("convert", "a.parquet", *options, "16MiB", status=1)
    tensorwire("convert", "a.parquet", *options, "32MiB")


@pytest.mark.parametrize("method", ["to_parquet", "to_feather"])
@pytest.mark.parametrize("ids", [[10, 20, 30], [2, 1, 0], [1, 2, 4]])
def test_a_named_index_of_pandas_is_a_column_however_it_is_stored(method, ids):
    is_even = ids[1] - ids[0] == ids[2] - ids[1]
    index = pd.RangeIndex(ids[0], 2 * ids[2] - ids[1], ids[1] - ids[0]) if is_even else ids
    getattr(pd.DataFrame({"x": [0.5, None, 1.5]}, index).rename_axis("id"), method)("a")
    assert arrays("a", "--fill-null", "0")["id"].tolist() == ids
    assert arrays("a", "--drop-nulls")["id"].tolist() == ids[::2]


@pytest.mark.parametrize("write", [pq.write_table, feather.write_feather])
def test_a_range_of_pandas_that_is_no_column_is_told(write):
    frame = pd.DataFrame({"x": [0.5, 1.0, 1.5]})
    stale = pa.table(frame.rename_axis("id")).slice(1)
    for table, is_told in [(pa.table(frame), False), (pa.table(frame[1:]), True), (stale, True)]:
        write(table, "a")
        assert ("pandas index" in tensorwire("convert", "a", "-o", "a.npz")) == is_told
        assert list(np.load("a.npz")) == ["x"]


def test_parts_that_differ_in_a_columns_metadata():
    def parts(key, *values):
        os.makedirs("d", exist_ok=True)
        for part, value in enumerate(values):
            schema = pa.schema([pa.field("x", pa.int64(), metadata={key: value, "kept": "yes"})])
            pq.write_table(pa.table({"x": [part]}, schema), f"d/{part}.parquet")
        return "convert", "d", "-o", "a.arrow"

    assert "source" in tensorwire(*parts("source", "a", "b"))
    assert feather.read_table("a.arrow").field("x").metadata == {b"kept": b"yes"}
    assert "scale_factor" in tensorwire(*parts("scale_factor", "0.1", "0.2"), status=1)
    assert "first_axis" in tensorwire(*parts("tensorwire:first_axis", "t", "u"), status=1)


def test_a_summary_of_parts_is_no_table():
    footers = []
    pq.write_to_dataset(pa.table({"id": [1, 2]}), "d", metadata_collector=footers)
    pq.write_metadata(pa.schema({"id": pa.int64()}), "d/_metadata", footers)
    assert "name their folder" in tensorwire("convert", "d/_metadata", "-o", "a.npz", status=1)
    assert arrays("d")["id"].tolist() == [1, 2]


def test_a_file_cannot_replace_a_dictionary():
    batches = [pa.DictionaryArray.from_arrays([0], list(words)) for words in ["a", "ab"]]
    table = pa.table({"t": pa.chunked_array(batches)})
    options = pa.ipc.IpcWriteOptions(emit_dictionary_deltas=True)
    with pa.ipc.new_file("a.arrow", table.schema, options=options) as writer:
        writer.write(table)
    assert arrays("a.arrow")["t"].tolist() == ["a", "a"]

    # The fourth message is the delta, and the third field of its header says so.
    data, stream = bytearray(Path("a.arrow").read_bytes()), pa.OSFile("a.arrow")
    stream.seek(8)
    for _ in range(3):
        pa.ipc.read_message(stream)
    start = stream.tell() + 8
    message = Table(data, start + struct.unpack_from("<I", data, start)[0])
    header = Table(data, message.Indirect(message.Pos + message.Offset(8)))
    data[header.Pos + header.Offset(8)] = 0
    Path("a.arrow").write_bytes(data)
    assert "two dictionaries" in tensorwire("convert", "a.arrow", "-o", "a.npz", status=1)


def test_what_peers_put_between_their_batches_gives_no_warning():
    table = pa.table({"id": range(5000), "text": ["a", "b"] * 2500})
    filters = {"bloom_filter_options": {"id": {"ndv": 100}}, "write_page_index": True}
    pq.write_table(table, "pyarrow.parquet", row_group_size=1000, **filters)
    duckdb.from_arrow(table).write_parquet("duckdb.parquet", row_group_size=2048)
    pl.from_arrow(table).write_parquet("polars.parquet", row_group_size=1000)
    pl.from_arrow(table).write_ipc("polars.arrow")
    for path in map(Path, os.listdir()):
        assert "warning" not in tensorwire("convert", path, "-o", "a.npz")
        assert np.load("a.npz")["id"].tolist() == list(range(5000))
        path.write_bytes(2 * path.read_bytes())
        assert "folder instead" in tensorwire("convert", path, "-o", "a.npz", status=1)
