"""Folders of parts, nulls and structs, as pyarrow and DuckDB write them."""

import resource
import subprocess
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
from conftest import BUILT, assert_same, convert, tensorwire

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
    assert "uuid" in tensorwire("convert", "a.parquet", "-o", "b.parquet").lower()


@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_a_part_with_only_nulls_takes_the_type_of_the_others(format):
    written(f"d/0.{format}", id=[None], e=[None])
    written(f"d/1.{format}", id=[1, 2], e=[[1.0, 2.0], [3.0, 4.0]])
    assert arrays("d", "--drop-nulls")["id"].tolist() == [1, 2]
    assert arrays("d", "--fill-null", "0")["e"].tolist() == [[0, 0], [1, 2], [3, 4]]
    assert "null" in tensorwire("inspect", f"d/0.{format}", status=1).lower()
