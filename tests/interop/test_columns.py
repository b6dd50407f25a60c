"""Columns against pyarrow, polars and JS. docs/capabilities.md rests on these."""

import itertools
import json
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pytest
from conftest import NUMBERS, ROOT, assert_same, convert, javascript, noise, saved, tensorwire

FROZEN = ROOT / "tests" / "frozen" / "0.1"


def read_table(path):
    table = (pa.ipc.open_stream if str(path).endswith("s") else pa.ipc.open_file)(path).read_all()
    table.validate(full=True)
    return table


def write_table(table, path="in.arrows", rows=None):
    with pa.ipc.new_stream(path, table.schema) as out:
        out.write_table(table, max_chunksize=rows)
    return path


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("shape", [(4, 3), (4, 2, 3), (1, 2, 3, 4)])
def test_pyarrow_both_ways(dtype, shape):
    array = noise(dtype, *shape)
    for output in ["out.arrow", "out.arrows"]:
        column = read_table(convert(saved(np.asfortranarray(array)), output)).column(0)
        assert_same(column.chunk(0).to_numpy_ndarray(), array)

    table = pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(array)})
    assert_same(np.load(convert(write_table(table, rows=3), "back.npy")), array)


@pytest.mark.parametrize("compression", ["lz4", "zstd"])
def test_we_read_compressed_feather(compression):
    array = np.arange(60_000, dtype="i4").reshape(100, 20, 30)
    table = pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(array)})
    pyarrow.feather.write_feather(table, "in.feather", compression=compression, chunksize=30)
    assert_same(np.load(convert("in.feather", "out.npy")), array)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_permutations_follow_the_specification(order):
    physical = noise("i2", 2, 2, 3, 4)
    kind = pa.fixed_shape_tensor(pa.int16(), [2, 3, 4], permutation=list(order))
    column = pa.ExtensionArray.from_storage(
        kind, pa.FixedSizeListArray.from_arrays(physical.ravel(), 24)
    )
    ours = np.load(convert(write_table(pa.table({"x": column})), "out.npy"))
    assert_same(ours, physical.transpose(0, *(axis + 1 for axis in order)))
    if order not in [(1, 2, 0), (2, 0, 1)]:
        assert_same(ours, column.to_numpy_ndarray())


def test_pyarrow_sees_our_dimension_names():
    path = convert(saved(noise("u1", 2, 3, 4)), "out.arrow", "--dim-names", "N,,W")
    assert read_table(path).schema.field(0).type.dim_names == ["", "W"]


def test_stored_messages_become_a_column():
    frames = [noise("f4", 2, 3) * 0, np.ones((2, 3), "f4")]
    with pa.OSFile("frames.tensor", "wb") as out:
        for frame in frames:
            pa.ipc.write_tensor(pa.Tensor.from_numpy(frame), out)
    column = read_table(convert("frames.tensor", "frames.arrow")).column("tensor")
    assert_same(column.chunk(0).to_numpy_ndarray(), np.stack(frames))
    tensorwire("diff", "frames.tensor", "frames.arrow")


def cases():
    return sorted(path.stem for path in FROZEN.glob("*.arrow"))


def rewritten(case):
    """Today's form of a frozen file."""
    return convert(FROZEN / f"{case}.arrow", "ours.arrow")


@pytest.mark.parametrize("case", cases())
def test_pyarrow_opens_and_keeps_everything(case):
    tensorwire("diff", rewritten(case), write_table(read_table("ours.arrow")))
    listings = [tensorwire("inspect", "--json", path) for path in ["ours.arrow", "in.arrows"]]
    ours, theirs = ([json.loads(line) for line in text.splitlines()] for text in listings)
    assert [(t["name"], t["metadata"]) for t in ours] == [
        (t["name"], t["metadata"]) for t in theirs
    ]


@pytest.mark.parametrize("case", cases())
def test_arrow_js_opens_everything(case):
    table = read_table(rewritten(case))
    columns = javascript("read-table", "ours.arrow")
    assert [(c["name"], len(c["rows"])) for c in columns] == [
        (name, len(table)) for name in table.column_names
    ]


@pytest.mark.parametrize("case", cases())
def test_polars_opens_all_but_lists_of_size_0(case):
    table = read_table(rewritten(case))
    if case == "checkpoint":
        with pytest.raises(BaseException, match="zero"):
            pl.read_ipc("ours.arrow")
    else:
        assert pl.read_ipc("ours.arrow").shape == table.shape


def test_polars_both_ways():
    array = noise("i4", 4, 2, 3)
    frame = pl.read_ipc(convert(saved(array), "out.arrow", "--dim-names", "N,H,W"))
    assert_same(frame.to_series().ext.storage().to_numpy().reshape(4, 2, 3), array)

    frame.write_ipc("again.arrow", compression="zstd")
    # polars keeps the extension type, and drops the other metadata of a field.
    assert json.loads(tensorwire("inspect", "--json", "again.arrow"))["dim_names"] == [
        None,
        "H",
        "W",
    ]
    tensorwire("diff", "input.npy", "again.arrow", "--ignore-dim-names")

    pl.DataFrame({"nested": array, "lists": array.tolist()}).write_ipc_stream("own.arrows")
    assert_same(np.load(convert("own.arrows", "a.npy", "--select", "nested")), array)
    assert_same(np.load(convert("own.arrows", "b.npy", "--select", "lists")), array.astype("i8"))


def test_polars_keeps_variable_shapes():
    pl.read_ipc(rewritten("ragged-frames")).write_ipc("theirs.arrow")
    tensorwire("diff", "ours.arrow", "theirs.arrow")


def test_arrow_js_both_ways():
    javascript("write-table", "in.arrows")
    assert_same(
        np.load(convert("in.arrows", "a.npy", "--drop-dim-names")),
        np.arange(12, dtype="f4").reshape(2, 2, 3),
    )
    [column] = javascript("read-table", convert("in.arrows", "out.arrow"))
    assert column["rows"] == [list(range(6)), list(range(6, 12))]
    metadata = json.loads(column["metadata"]["ARROW:extension:metadata"])
    assert metadata == {"shape": [2, 3], "dim_names": ["row", "column"]}


def test_damage_prints_one_error_and_no_panic():
    whole = (ROOT / "tests" / "fixtures" / "polars-embeddings.arrows").read_bytes()
    for at in range(0, len(whole), 3):
        Path("bad.arrows").write_bytes(whole[:at] + b"\x7f" + whole[at + 1 :])
        printed = tensorwire("inspect", "bad.arrows", status=None)
        assert (
            printed.count("\nerror:") <= 1
            and "panicked" not in printed
            and "internal" not in printed
        )
