"""Files as other programs really write them, and our files in readers that are strict or old."""

import hashlib
import json
import os
import signal
import subprocess
import time
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import BUILT, ROOT, assert_same, convert, noise, saved, tensorwire
from onnx import helper

MATRIX = noise("f4", 64, 32)


def among_other_tables(code):
    python = ROOT / "target" / "peer-tables" / "bin" / "python"
    quiet = os.environ | {"DO_NOT_TRACK": "1", "DAFT_ANALYTICS_ENABLED": "0"}
    return subprocess.check_output([python, "-c", code], text=True, env=quiet)


def loaded(path, *options):
    return np.load(convert(path, "loaded.npz", *options))


def vectors(array):
    return pa.FixedSizeListArray.from_arrays(array.ravel(), array.shape[1])


@pytest.mark.parametrize("shape", [(6,), (2, 3), (2, 64)])
def test_old_polars_and_datafusion_read_our_floats(shape):
    array = np.arange(np.prod(shape), dtype="f4").reshape(shape)
    convert(saved(array), "a.parquet", "--columns", "list")
    code = """import datafusion, polars
print(polars.read_parquet("a.parquet").to_series().to_list())
print(*datafusion.SessionContext().read_parquet("a.parquet").to_pydict().values())"""
    assert among_other_tables(code).splitlines() == [str(array.tolist())] * 2


def test_dafts_embeddings_and_tensors_are_read():
    among_other_tables("""import daft, numpy as np
T, arrays = daft.DataType, list(np.arange(12, dtype="f4").reshape(2, 2, 3))
daft.from_pydict({"e": [a.ravel() for a in arrays], "t": arrays, "v": [arrays[0], arrays[1][:1]]}).with_columns({
    "e": daft.col("e").cast(T.embedding(T.float32(), 6)),
    "t": daft.col("t").cast(T.tensor(T.float32(), (2, 3)))}).write_parquet("parts")""")  # noqa: E501
    expected = np.arange(12, dtype="f4").reshape(2, 2, 3)
    assert_same(loaded("parts", "--select", "e")["e"], expected.reshape(2, 6))
    assert_same(loaded("parts", "--select", "t")["t"], expected)
    assert_same(loaded("parts", "--select", "v.1")["v"], expected[1, :1])


def test_an_unknown_extension_is_read_only_when_asked():
    field = pa.field("e", pa.list_(pa.float32(), 32), metadata={"ARROW:extension:name": "x.unit"})
    pq.write_table(pa.table([vectors(MATRIX)], schema=pa.schema([field])), "a.parquet")
    assert "--ignore-extensions" in tensorwire("convert", "a.parquet", "-o", "a.npy", status=1)
    assert_same(loaded("a.parquet", "--ignore-extensions")["e"], MATRIX)


@pytest.mark.parametrize("method", ["write_ipc", "write_parquet"])
def test_a_column_beside_an_int128_is_read(method):
    getattr(pl.DataFrame({"big": pl.Series([1, 2], dtype=pl.Int128), "id": [3, 4]}), method)("a")
    assert loaded("a", "--select", "id")["id"].tolist() == [3, 4]


def test_metadata_that_is_not_utf8_is_left_out():
    table = pa.table({"id": [3, 4]}, metadata={b"pickle": b"\x80\xff"})
    pq.write_table(table, "a.parquet")
    with pa.ipc.new_file("a.arrow", table.schema) as writer:
        writer.write(table)
    for path in ["a.parquet", "a.arrow"]:
        assert loaded(path)["id"].tolist() == [3, 4]


def test_parquets_checksums_hold_both_ways():
    convert(saved(MATRIX), "ours.parquet")
    assert pq.read_table("ours.parquet", page_checksum_verification=True).num_rows == 64
    plain = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    pq.write_table(pa.table({"e": vectors(MATRIX)}), "theirs.parquet", **plain)
    for path in map(Path, ["ours.parquet", "theirs.parquet"]):
        data = bytearray(path.read_bytes())
        data[data.index(MATRIX[5].tobytes())] ^= 1
        path.write_bytes(data)
        assert "checksum" in tensorwire("convert", path, "-o", "a.npy", status=1)
        with pytest.raises(OSError, match="CRC"):
            pq.read_table(path, page_checksum_verification=True)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY", "PLAIN"])
def test_strings_are_read_in_each_encoding(encoding, version):
    texts = [f"prefix-{number // 7}-{'é' * (number % 5)}" for number in range(5000)]
    how = {"column_encoding": encoding, "data_page_version": version, "data_page_size": 4000}
    pq.write_table(pa.table({"t": texts}), "a.parquet", use_dictionary=False, **how)
    assert loaded("a.parquet")["t"].tolist() == texts
    assert loaded("a.parquet", "--slice", "4000:4003")["t"].tolist() == texts[4000:4003]


def test_shared_prefixes_count_as_an_expansion():
    table, how = pa.table({"t": ["x" * 100_000] * 200}), {"column_encoding": "DELTA_BYTE_ARRAY"}
    pq.write_table(table, "a.parquet", use_dictionary=False, **how)
    arguments = ["convert", "a.parquet", "-o", "a.fb", "--max-expansion-bytes", "1MiB"]
    assert "expansion" in tensorwire(*arguments, status=1)


@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "?"])
def test_a_row_of_many_pages_is_one_row_to_its_readers(dtype):
    np.savez("a.npz", w=(np.arange(3_000_000) % 2).astype(dtype), b=np.ones(2, dtype))
    convert("a.npz", "a.parquet")
    tensorwire("diff", "a.npz", "a.parquet")
    row = pq.read_table("a.parquet")["w"].combine_chunks().storage.values
    assert_same(row.to_numpy(zero_copy_only=False), np.load("a.npz")["w"])


def test_every_kind_of_onnx_constant_is_read():
    values = {"float": 0.5, "int": -3, "string": "é", "floats": [1.0, 2.0], "ints": [0, 2**40]}
    values["strings"] = ["a", ""]
    nodes = [
        helper.make_node("Constant", [], [name], **{f"value_{name}": value})
        for name, value in values.items()
    ]
    model = helper.make_model(helper.make_graph(nodes, "g", [], []))
    model.training_info.add().algorithm.initializer.append(
        onnx.numpy_helper.from_array(MATRIX, "moment")
    )
    onnx.save(model, "a.onnx")
    read = loaded("a.onnx")
    assert {name: read[name].tolist() for name in values} == values
    assert_same(read["moment"], MATRIX)


@pytest.mark.parametrize("stated", [{}, {"length": "0"}])
def test_external_data_needs_no_length_and_keeps_its_checksum(stated):
    data = MATRIX.tobytes() + b"another tensor"
    Path("data").write_bytes(data)
    tensor = onnx.TensorProto(name="w", dims=MATRIX.shape, data_type=1, data_location=1)
    entries = {"location": "data", "checksum": hashlib.sha1(data).hexdigest(), **stated}
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=value)
    Path("a.pb").write_bytes(tensor.SerializeToString())
    assert_same(loaded("a.pb")["w"], MATRIX)
    Path("data").write_bytes(data[::-1])
    assert "checksum" in tensorwire("convert", "a.pb", "-o", "a.npy", status=1)


def test_an_npz_may_have_other_members_and_opaque_dtypes():
    array = np.array([1.5, -2], ml_dtypes.bfloat16)
    np.savez("a.npz", w=array, ids=np.arange(2))
    with zipfile.ZipFile("a.npz", "a") as archive:
        archive.writestr("config.json", "{}")
    assert "--input-dtype" in tensorwire("convert", "a.npz", "-o", "a.fbb", status=1)
    said = tensorwire("convert", "a.npz", "-o", "a.json", "--input-dtype", "bf16")
    weights, ids = map(json.loads, Path("a.json").read_text().splitlines())
    assert "config.json" in said and (weights["data"], ids["dtype"]) == ([1.5, -2], "i64")


@pytest.mark.parametrize("compression", ["none", "deflate"])
def test_java_streams_our_npz(compression):
    np.savez("in.npz", a=MATRIX, é=MATRIX[0])
    convert("in.npz", "a.npz", "--compression", compression)
    Path("Sizes.java").write_text("""class Sizes {
      public static void main(String[] arguments) throws Exception {
        var zip = new java.util.zip.ZipInputStream(new java.io.FileInputStream("a.npz"));
        while (zip.getNextEntry() != null) System.out.println(zip.readAllBytes().length);
      }
    }""")
    sizes = subprocess.check_output(["java", "Sizes.java"], text=True).split()
    members = zipfile.ZipFile("a.npz").infolist()
    assert sizes == [str(member.file_size) for member in members] and len(sizes) == 2


def test_an_npz_of_more_members_than_16_bits_count():
    convert(saved(np.arange(66_000)), "a.npz", "--unstack")
    read = np.load("a.npz")
    assert len(read) == 66_000 and read["tensor_65999"] == 65_999


def test_the_command_dies_by_its_signal():
    command = [BUILT / "tensorwire", "convert", "-", "--from", "compact", "-o", "a.fb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        while not os.listdir():
            time.sleep(0.01)
        process.terminate()
        assert (process.wait(), os.listdir()) == (-signal.SIGTERM, [])
