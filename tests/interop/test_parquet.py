"""Parquet against pyarrow, polars, DuckDB and datasets. docs/columns.md rests on these."""

import datasets
import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import NUMBERS, ROOT, assert_same, convert, noise, saved, tensorwire

BATCH = np.arange(24, dtype="f4").reshape(4, 2, 3)


def loaded(path, *options):
    return np.load(convert(path, "back.npy", *options))


def as_lists():
    return convert(saved(BATCH), "lists.parquet", "--columns", "list")


@pytest.mark.parametrize("dtype", NUMBERS)
def test_pyarrow_both_ways(dtype):
    array = noise(dtype, 5, 2, 3)
    table = pq.read_table(convert(saved(array), "ours.parquet", "--batch-bytes", "20"))
    assert_same(table.column(0).combine_chunks().to_numpy_ndarray(), array)
    pq.write_table(table, "theirs.parquet", row_group_size=2, use_dictionary=False)
    assert_same(loaded("theirs.parquet"), array)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("codec", ["none", "snappy"])
@pytest.mark.parametrize("columns", ["tensor", "list"])
@pytest.mark.parametrize("shape", [(3, 64), (3000, 384), (3, 300_000)])
def test_peers_read_the_pages_that_we_make_for_long_rows(dtype, codec, columns, shape):
    array = np.random.default_rng(7).random(shape).astype(dtype)
    options = ["--compression", codec, "--columns", columns, "--batch-bytes", "3MiB"]
    path = convert(saved(array), "long.parquet", *options)
    lists = pq.read_table(path).column(0).combine_chunks()
    assert_same(getattr(lists, "storage", lists).flatten().to_numpy(), array.ravel())
    (ducks,) = duckdb.sql(f"select * from '{path}'").fetchnumpy().values()
    assert np.array_equal(np.stack(ducks), array)
    if columns == "list":
        assert np.array_equal(pl.read_parquet(path).to_series().to_numpy(), array)


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_we_read_every_codec_encoding_and_page_version(codec, version):
    numbers = np.arange(3000) % 77
    texts = np.array([f"größe {number}" for number in numbers])
    encodings = {
        "PLAIN": numbers / 3,
        "BYTE_STREAM_SPLIT": numbers.astype("f4"),
        "DELTA_BINARY_PACKED": numbers,
        "DELTA_LENGTH_BYTE_ARRAY": texts,
        "DELTA_BYTE_ARRAY": texts,
        "RLE": numbers > 9,
    }
    columns = encodings | {"dictionary": texts}
    options = {"use_dictionary": ["dictionary"], "column_encoding": {e: e for e in encodings}}
    options |= {"compression": codec, "data_page_version": version, "data_page_size": 1000}
    pq.write_table(pa.table(columns), "in.parquet", row_group_size=2000, **options)
    with np.load(convert("in.parquet", "out.npz")) as ours:
        for name, expected in columns.items():
            assert_same(ours[name], expected)


@pytest.mark.parametrize("codec", ["none", "snappy", "deflate", "lz4", "zstd"])
def test_pyarrow_reads_each_codec(codec):
    table = pq.read_table(convert(saved(BATCH), "a.parquet", "--compression", codec))
    assert_same(table.column(0).chunk(0).to_numpy_ndarray(), BATCH)


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("tests/frozen/*/*.parquet")), ids=lambda p: p.stem
)
def test_pyarrow_opens_and_keeps_everything(path):
    pq.write_table(pq.read_table(convert(path, "ours.parquet")), "theirs.parquet")
    if path.stem == "nulls":
        # Columns with nulls are no tensors, so pyarrow compares them.
        assert pq.read_table("theirs.parquet").equals(pq.read_table(path))
    else:
        # pyarrow writes an item into a list of size 0, which the checkpoint has.
        tensorwire("diff", path, "theirs.parquet", status=2 if path.stem == "checkpoint" else 0)


def test_polars_both_ways():
    assert_same(pl.read_parquet(as_lists()).to_series().to_numpy(), BATCH)
    pl.read_parquet(convert(saved(BATCH), "a.parquet")).write_parquet("kept.parquet")
    pl.DataFrame({"x": BATCH}).write_parquet("own.parquet")
    for path in ["kept.parquet", "own.parquet"]:
        assert_same(loaded(path), BATCH)


def test_duckdb_both_ways():
    rows = duckdb.sql(f"select * from '{as_lists()}'")
    assert [row[0] for row in rows.fetchall()] == BATCH.tolist()
    rows.write_parquet("theirs.parquet")
    assert_same(loaded("theirs.parquet"), BATCH)


def test_datasets_both_ways():
    dataset = datasets.Dataset.from_parquet(as_lists(), cache_dir="cache")
    assert dataset.to_dict() == {"tensor_0": BATCH.tolist()}

    features = datasets.Features({"x": datasets.Array2D((2, 3), "float32")})
    dataset = datasets.Dataset.from_dict({"x": BATCH}, features)
    dataset.to_parquet("theirs.parquet")
    dataset.save_to_disk("folder")
    for path in ["theirs.parquet", "folder"]:
        assert_same(loaded(path), BATCH)


def test_a_folder_of_parts_is_joined():
    table = pa.table({"part": [1, 1, 2, 10], "e": BATCH.reshape(4, 6).tolist()})
    for number, start, rows in [(1, 0, 2), (2, 2, 1), (10, 3, 1)]:
        pq.write_table(table.slice(start, rows), f"part-{number}.parquet")
    assert_same(loaded(".", "--select", "e", "--concat"), BATCH.reshape(4, 6).astype("f8"))


def test_a_null_is_named_with_its_column_and_row():
    pq.write_table(pa.table({"e": [[1.0], [2.0], [None]]}), "a.parquet", row_group_size=2)
    printed = tensorwire("convert", "a.parquet", "-o", "a.npy", status=1)
    assert '"e"' in printed and "row 2" in printed and "null" in printed


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("encoding", ["dictionary", "PLAIN", "BYTE_STREAM_SPLIT"])
def test_float_lists_are_read_across_pages_and_chunks(dtype, version, encoding):
    array = noise(dtype, 2500, 100)
    options = {"data_page_version": version, "data_page_size": 5000, "row_group_size": 2000}
    if encoding != "dictionary":
        options |= {"use_dictionary": False, "column_encoding": encoding}
    lists = pa.FixedSizeListArray.from_arrays(array.ravel(), 100)
    pq.write_table(pa.table({"e": lists}), "a.parquet", **options)
    assert_same(loaded("a.parquet"), array)
    assert_same(loaded("a.parquet", "--slice", "1500:700:-3"), array[1500:700:-3])


@pytest.mark.parametrize(
    ("odd_rows", "cause"),
    [
        ([None], "null"),
        ([[None] + [1.0] * 99], "null"),
        ([[]], "ragged"),
        # These two have as many cells as two of the others.
        ([[1.0] * 99, [2.0] * 101], "ragged"),
    ],
)
def test_an_odd_row_after_many_regular_ones_is_named(odd_rows, cause):
    regular = np.arange(100_000.0).reshape(1000, 100).tolist()
    rows = regular + odd_rows + regular
    pq.write_table(pa.table({"e": rows}), "a.parquet")
    printed = tensorwire("convert", "a.parquet", "-o", "a.npy", status=1)
    assert "row 1000" in printed and cause in printed
    if cause == "ragged":
        assert loaded("a.parquet", "--ragged", "--concat").tolist() == sum(rows, [])


def test_labels_follow_their_rows_through_a_sort():
    np.savez("in.npz", b=BATCH[0], a=BATCH[1])
    table = pq.read_table(convert("in.npz", "a.parquet", "--rows", "tensors"))
    pq.write_table(table.take([1, 0]), "sorted.parquet")
    tensorwire("diff", "in.npz", "sorted.parquet")


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "f4", "f8", "f2"])
def test_peers_read_our_dictionaries_and_split_floats(dtype):
    array = noise(dtype, 3001, 357)
    array = np.nan_to_num(array) if array.dtype.kind == "f" else array
    convert(saved(array), "a.parquet", "--compression", "zstd", "--columns", "list")
    encodings = pq.ParquetFile("a.parquet").metadata.row_group(0).column(0).encodings
    expected = {"f2": "PLAIN", "f4": "BYTE_STREAM_SPLIT", "f8": "BYTE_STREAM_SPLIT"}
    assert expected.get(dtype, "RLE_DICTIONARY") in encodings
    assert_same(loaded("a.parquet"), array)
    assert_same(pl.read_parquet("a.parquet").to_series().to_numpy(), array)
    for table in [pq.read_table("a.parquet"), duckdb.sql("from 'a.parquet'").to_arrow_table()]:
        assert np.array_equal(table[0].combine_chunks().flatten().to_numpy(), array.ravel())


@pytest.mark.parametrize("dtype", ["i1", "u2", "f2", "i4", "f8"])
@pytest.mark.parametrize("distinct", [1, 3, 100, 70_000])
def test_dictionaries_of_lists_are_read_with_their_runs(dtype, distinct):
    entries = noise(dtype, distinct)
    picks = np.random.default_rng(distinct).integers(0, distinct, 100_002)
    picks[5000:9001] = picks[0]
    lists = pa.FixedSizeListArray.from_arrays(pa.array(entries[picks]), 7)
    pq.write_table(pa.table({"x": lists}), "a.parquet", data_page_size=5000)
    assert_same(loaded("a.parquet"), entries[picks].reshape(-1, 7))
