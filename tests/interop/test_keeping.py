"""A table to a table keeps what no change touches."""

import base64
import datetime
import uuid
from pathlib import Path

import datasets
import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import convert, tensorwire
from table_files import DAY, RANKS, ROWS, assert_equal, halved, mixed, parts, read, refused, write


@pytest.mark.parametrize("source", ["a.parquet", "a.arrow"])
@pytest.mark.parametrize("target", ["b.parquet", "b.arrow", "b.arrows"])
def test_other_columns_pass_and_follow_the_rows(source, target):
    table = mixed()
    write(table, source)
    halve = ["--only", "embedding", "--cast", "f16"]
    assert tensorwire("convert", source, "-o", target, *halve) == ""
    assert_equal(read(target), halved(table))
    assert read(target).schema.metadata[b"source"] == b"a test"
    for text, rows in (
        ("70:200", slice(70, 200)),
        ("5::7", slice(5, None, 7)),
        ("-3:10:-2", slice(-3, 10, -2)),
        (":0", slice(0)),
    ):
        convert(
            source,
            target,
            *halve,
            f"--slice={text}",
            "--batch-bytes",
            "4000",
            "--compression",
            "zstd",
        )
        assert_equal(read(target), halved(table).take(pa.array(range(ROWS)[rows], pa.int64())))
        assert all(part.dictionary == RANKS for part in read(target)["rank"].chunks if len(part))
    convert(source, target, "--only", "at", "--drop-nulls", "--slice", "1:")
    assert_equal(read(target), table.filter(table["at"].is_valid())[1:])
    if target.endswith(".parquet"):
        assert (
            duckdb.sql(f"select count(*), count(\"at\") from '{target}'").fetchall()[0]
            == (read(target).num_rows,) * 2
        )
        assert pl.read_parquet(target)["id"].to_list() == read(target)["id"].to_pylist()


def test_types_that_only_arrow_has():
    ids, offsets = pa.array([5, 7, 5, 7], pa.int8()), pa.array([0, 0, 1, 1], pa.int32())
    members = [pa.array([1, None, 3, 4]), pa.array(["a", "b", None, "d"])]
    table = pa.table(
        {
            "x": pa.array([[1, 2], None, [3, None], [5, 6]], pa.list_(pa.float64(), 2)),
            "dense": pa.UnionArray.from_dense(ids, offsets, members, type_codes=[5, 7]),
            "sparse": pa.UnionArray.from_sparse(ids, members, type_codes=[5, 7]),
            "runs": pa.RunEndEncodedArray.from_arrays(pa.array([3, 4], pa.int16()), ["a", None]),
            "views": pa.array(["short", None, "longer than twelve", ""], pa.string_view()),
            "lists": pa.array([[1], None, [], [2, 3]], pa.list_view(pa.int8())),
            "months": pa.array(
                [(1, 2, 3), None, (4, 5, 6), (0, 0, 0)], pa.month_day_nano_interval()
            ),
        }
    )
    convert(
        write(table, "a.arrow", 4), "b.arrow", "--only", "x", "--cast", "i8", "--slice", ":0:-1"
    )
    result = read("b.arrow")
    assert result.to_pylist() == table.to_pylist()[:0:-1]
    assert result.schema == table.schema.set(0, pa.field("x", pa.list_(pa.int8(), 2)))
    assert "no place for the type" in tensorwire("convert", "a.arrow", "-o", "b.parquet", status=1)


def test_seconds_and_days_keep_their_meaning_in_parquet():
    table = pa.table(
        {
            "at": pa.array([DAY, None], pa.timestamp("s")),
            "day": pa.array([DAY.date(), None], pa.date64()),
        }
    )
    convert(write(table, "a.arrow"), "b.parquet")
    assert read("b.parquet").to_pylist() == table.to_pylist()
    assert duckdb.sql("from 'b.parquet'").fetchall()[0] == (DAY, DAY.date())


def chunks_of(path, name):
    data, metadata = Path(path).read_bytes(), pq.read_metadata(path)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
    for chunk in (chunk for chunk in chunks if chunk.path_in_schema.startswith(name)):
        start = chunk.dictionary_page_offset or chunk.data_page_offset
        yield data[start : start + chunk.total_compressed_size], chunk.statistics


def test_untouched_chunks_are_copied_with_their_statistics():
    pq.write_table(
        mixed(), "a.parquet", row_group_size=100, compression="brotli", data_page_version="2.0"
    )
    convert(
        "a.parquet",
        "b.parquet",
        "--only",
        "embedding",
        "--cast",
        "f16",
        "--rename",
        "point=place",
        "--exclude",
        "points",
    )
    for old, new in ("price", "price"), ("point.", "place."), ("counts", "counts"):
        assert list(chunks_of("a.parquet", old)) == list(chunks_of("b.parquet", new)) != []
    assert read("b.parquet")["place"].equals(read("a.parquet")["point"])


def test_what_only_parquet_has_stays():
    columns = "uuid() as key, interval 14 month as term, i % 50 as kind, [i::float] as x"
    duckdb.sql(f"copy (select {columns} from range(5000) t(i)) to 'a.parquet'")
    for rows in ":", "::2":
        convert("a.parquet", "b.parquet", "--only", "x", "--cast", "f64", "--slice", rows)
        before, after = (duckdb.sql(f"from '{name}.parquet'").fetchall() for name in "ab")
        assert after == before[:: 2 if rows == "::2" else 1] and isinstance(after[0][0], uuid.UUID)
    convert("a.parquet", "b.parquet")
    probe = "select bloom_filter_excludes from parquet_bloom_probe('b.parquet', 'kind', {})"
    assert [duckdb.sql(probe.format(kind)).fetchall()[0][0] for kind in (7, 5000)] == [False, True]

    old = pa.table({"at": pa.array([DAY, datetime.datetime(9999, 12, 31)], pa.timestamp("us"))})
    pq.write_table(old, "old.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    convert("old.parquet", "b.parquet", "--slice", "1:")
    assert pq.read_table("b.parquet", coerce_int96_timestamp_unit="us").equals(old[1:])
    assert "2262" in tensorwire("convert", "old.parquet", "-o", "b.arrow", status=1)


def test_a_changed_column_keeps_its_nulls():
    grids = [[[1, 2, 3], [4, None, 6]], None, [[7, 8, 9], [10, 11, 12]]]
    hidden = pa.array(np.array([1, np.nan, 3]), mask=np.array([False, True, False]))
    table = pa.table(
        {
            "grid": grids,
            "hidden": hidden,
            "ragged": [[1.0], [], None],
            "meta": [{"n": 1.0}, None, {"n": None}],
        }
    )
    write(table, "a.arrow")

    def changed(name, *options):
        return read(convert("a.arrow", "b.parquet", "--only", name, *options))[
            name.split(".")[0]
        ].to_pylist()

    assert changed("grid", "--transpose", "0,2,1", "--cast", "u8") == [
        [[1, 4], [2, None], [3, 6]],
        None,
        [[7, 10], [8, 11], [9, 12]],
    ]
    assert changed("grid", "--slice", ":,1,1:") == [[None, 6], None, [11, 12]]
    assert changed("grid", "--slice", ":,0,0") == [1, None, 7]
    assert changed("grid", "--reshape=-1,6", "--fill-null", "0")[:2] == [
        [1, 2, 3, 4, 0, 6],
        [0] * 6,
    ]
    assert changed("hidden", "--cast", "i8") == [1, None, 3]
    assert changed("ragged", "--cast", "i8") == [[1], [], None]
    assert changed("meta.n", "--cast", "i8") == [{"n": 1}, None, {"n": None}]
    assert "ragged" in tensorwire(
        "convert", "a.arrow", "-o", "b.arrow", "--only", "ragged", "--slice", ":,:5", status=1
    )
    assert "[2, 0, 0]" in tensorwire(
        "convert",
        write(pa.table({"x": [[[1]], None, [[300]]]}), "c.arrow"),
        "-o",
        "b.arrow",
        "--cast",
        "u8",
        status=1,
    )


def test_filling_heeds_only_and_writes_no_number_into_text():
    write(
        pa.table({"a": [1, None], "b": [2.5, None], "text": ["x", None], "at": [DAY, None]}),
        "a.parquet",
    )

    def last_row(*options):
        return list(read(convert("a.parquet", "b.parquet", *options)).to_pylist()[-1].values())

    assert last_row("--fill-null", "0") == [0, 0, None, None]
    assert last_row("--fill-null", "0", "--only", "b") == [None, 0, None, None]
    assert last_row("--fill-null", "0", "--only", "text") == [None, None, "0", None]
    for options in ["--fill-null", "0", "--only", "at"], ["--cast", "f32", "--only", "at"]:
        assert "Timestamp" in tensorwire(
            "convert", "a.parquet", "-o", "b.parquet", *options, status=1
        )
    assert "null" in tensorwire(
        "convert", "a.parquet", "-o", "b.npz", "--exclude", "at", "--fill-null", "0", status=1
    )


def test_what_pandas_says_of_the_columns_follows_them():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(
        {"x": pd.array([0.5, None, 2, 3], "Float64"), "n": pd.array([1, None, 3, 4], "Int32")}
    )
    frame.index = pd.RangeIndex(10, 14, name="key")
    frame.to_parquet("a.parquet")
    assert tensorwire("convert", "a.parquet", "-o", "a.parquet", "--compression", "zstd") == ""
    pd.testing.assert_frame_equal(pd.read_parquet("a.parquet"), frame)
    convert(
        "a.parquet",
        "b.parquet",
        "--only",
        "x",
        "--cast",
        "f32",
        "--slice",
        "1:",
        "--rename",
        "n=count",
    )
    expected = frame[1:].astype({"x": "Float32"}).rename(columns={"n": "count"})
    pd.testing.assert_frame_equal(pd.read_parquet("b.parquet"), expected, check_index_type=False)


def test_tables_are_joined_with_all_their_columns():
    table = mixed()
    tensorwire(
        "convert",
        write(table[:100], "a.parquet"),
        write(table[100:], "b.arrow"),
        "--concat",
        "-o",
        "c.parquet",
    )
    assert read("c.parquet").to_pylist() == table.to_pylist()


def test_fields_in_another_order_are_not_joined_by_their_place():
    parts("in", k_is_1={"t": [[{"a": 1, "b": 2}]]}, k_is_2={"t": [[{"b": 20, "a": 10}]]})
    assert "is not like" in refused("in", "-o", "a.parquet")


def test_rows_of_varying_shape_follow_a_slice_and_never_take_the_table_apart():
    rows = [[[1.0, 2.0]], [[1.0, 2.0], [3.0, 4.0]], [[5.0, 6.0]]]
    features = {"id": datasets.Value("int64"), "m": datasets.Array2D((None, 2), "float32")}
    datasets.Dataset.from_dict(
        {"id": [1, 2, 3], "m": rows}, datasets.Features(features)
    ).to_parquet("a.parquet")
    assert read(convert("a.parquet", "b.parquet", "--slice", "1:")).to_pydict() == {
        "id": [2, 3],
        "m": rows[1:],
    }
    for options in "--cast f16", "--transpose 1,0", "--slice ...,:1":
        assert "by itself" in refused(
            "a.parquet", "-o", "b.parquet", "--only", "m", *options.split()
        )


def test_a_cast_misses_no_float():
    write(pa.table({"x": [1.0], "points": [[{"y": 1.0}]]}), "a.parquet")
    assert "no cast reaches" in refused("a.parquet", "-o", "b.parquet", "--cast-floats", "f32")
    convert("a.parquet", "b.parquet", "--cast-floats", "f32", "--except", "points")
    assert read("b.parquet")["x"].type == pa.float32()


@pytest.mark.parametrize("target", ["b.parquet", "b.arrow"])
def test_a_zone_of_seconds_and_a_struct_with_a_new_field_name_stay(target):
    at = pa.array([0], pa.timestamp("s", "Asia/Tokyo"))
    write(pa.table({"at": at, "s": [{"p": 1, "q": 2}]}), "a.parquet")
    result = read(convert("a.parquet", target, "--rename", "s.p=s.z"))
    assert result["at"].type.tz == "Asia/Tokyo" and result["at"].to_pylist() == at.to_pylist()
    assert result["s"].to_pylist() == [{"z": 1, "q": 2}]


def test_categories_keep_their_order_or_are_refused():
    def ranks(*categories):
        return {"r": pa.DictionaryArray.from_arrays([0], list(categories), ordered=True)}

    parts("in", k_is_1=ranks("low", "high"), k_is_2=ranks("low", "middle", "high"))
    assert "order of their categories" in refused("in", "-o", "a.arrow")
    inputs = [write(pa.table(ranks(*own)), f"{len(own)}.arrow") for own in ["ac", "abc"]]
    assert "order of their categories" in refused(*inputs, "--concat", "-o", "a.parquet")


def test_no_struct_gets_two_fields_of_one_name():
    write(pa.table({"s": [{"p": 1, "n": {"x": 2}}]}), "a.parquet")
    assert read(convert("a.parquet", "b.parquet", "--rename", "s.p=s.n")).to_pylist() == [
        {"s.n": 1, "s.n.x": 2}
    ]


def test_pandas_gets_no_stale_index_dtype_or_label():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({0: pd.array([2**60 + 1, None], "Int64")}, index=pd.RangeIndex(100, 102))
    frame.to_parquet("a.parquet")
    convert("a.parquet", "b.parquet", "--slice", "::-1", "--cast", "u64", "--rename", "0=n")
    expected = pd.DataFrame({"n": pd.array([None, 2**60 + 1], "UInt64")})
    pd.testing.assert_frame_equal(pd.read_parquet("b.parquet"), expected, check_column_type=False)


@pytest.mark.parametrize("target", ["b.parquet", "b.arrow"])
def test_a_zone_stays_where_the_writer_has_changed_the_unit(target):
    at = pa.array([10**9], pa.timestamp("ns", "Europe/Paris"))
    pq.write_table(pa.table({"at": at}), "a.parquet", coerce_timestamps="us")
    assert_equal(read(convert("a.parquet", target)), read("a.parquet"))


def test_no_category_gets_a_false_rank():
    numbers = pa.DictionaryArray.from_arrays([2, 0, 1], [1, 2, 3], ordered=True)
    write(pa.table({"r": numbers}), "a.parquet")
    assert_equal(read(convert("a.parquet", "b.arrow")), pa.table({"r": [3, 1, 2]}))
    words = pa.DictionaryArray.from_arrays(pa.array([3, None, 0]), RANKS, ordered=True)
    write(pa.table({"r": words, "id": range(3)}), "a.arrow")
    for target in "c.arrow", "c.parquet":
        assert "no rank" in refused("a.arrow", "-o", target, "--fill-null", "low")
        alone = read(convert("a.arrow", target, "--select", "r", "--fill-null", "low"))
        assert alone.to_pydict() == {"r": ["high", "low", "low"]}


def test_ordered_categories_are_joined_only_where_the_parts_fix_their_order():
    def parts(*all):
        ranks = [pa.DictionaryArray.from_arrays([0], own, ordered=True) for own in all]
        return [write(pa.table({"r": own}), f"{at}.arrow") for at, own in enumerate(ranks)]

    for later in ["lo"], ["mid", "top"]:
        assert "leave it open" in refused(*parts(["mid", "hi"], later), "--concat", "-o", "a.arrow")
    tensorwire("convert", *parts(["lo", "mid"], ["mid", "hi"], ["lo"]), "--concat", "-o", "a.arrow")
    assert read("a.arrow")["r"].chunks[-1].dictionary.to_pylist() == ["lo", "mid", "hi"]


def tensor_of_shape(*shape):
    storage = pa.array([range(6)], pa.list_(pa.int8(), 6))
    return pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.int8(), shape), storage)


def test_parts_must_agree_on_the_extension_types_within_a_column():
    lists = [pa.ListArray.from_arrays([0, 1], tensor_of_shape(*own)) for own in [(2, 3), (3, 2)]]
    inputs = [write(pa.table({"t": own}), f"{at}.arrow") for at, own in enumerate(lists)]
    assert "its extension type" in refused(*inputs, "--concat", "-o", "a.arrow")


def test_an_arrow_schema_in_the_metadata_does_not_describe_the_output():
    table = pa.table({"t": tensor_of_shape(2, 3)})
    stale = {"ARROW:schema": base64.b64encode(table.schema.serialize().to_pybytes())}
    write(table.replace_schema_metadata(stale), "a.arrow")
    assert read(convert("a.arrow", "b.parquet", "--transpose", "0,2,1"))["t"].type.shape == [3, 2]


def test_types_that_cannot_pass_are_refused_at_any_depth():
    tiny = pa.Array.from_buffers(pa.decimal128(10, 200), 1, [None, pa.py_buffer(bytes(16))])
    columns = {"d": pa.ListArray.from_arrays([0, 1], tiny), "b": pa.array([b""], pa.binary(0))}
    write(pa.table(columns), "a.arrow")
    assert 'column "d"' in refused("a.arrow", "-o", "b.arrow")
    assert "length 0" in refused("a.arrow", "-o", "b.parquet", "--select", "b")


def test_a_null_in_any_field_of_a_listed_struct_drops_its_row():
    rows = [[{"data": 1, "b": 2}], [{"data": None, "b": 3}], [{"data": 4, "b": None}]]
    write(pa.table({"s": rows}), "a.arrow")
    assert read(convert("a.arrow", "b.arrow", "--drop-nulls"))["s"].to_pylist() == rows[:1]


def test_a_range_index_whose_name_is_a_number_follows_the_rows():
    pd = pytest.importorskip("pandas")
    pd.DataFrame({"x": [1, 2]}, index=pd.RangeIndex(5, 7, name=0)).to_parquet("a.parquet")
    result = pd.read_parquet(convert("a.parquet", "b.parquet", "--slice", "::-1"))
    assert result["x"].to_dict() == {6: 2, 5: 1}
