"""zarr-python, xarray and tensorstore, both ways, on the disk, in S3 and over HTTP."""

import functools
import http.server
import json
import os
import re
import shutil
import threading
import uuid

import boto3
import ml_dtypes
import numcodecs
import numpy as np
import pyarrow.parquet as pq
import pytest
import tensorstore as ts
import xarray as xr
import zarr
from conftest import NUMBERS, ROOT, assert_same, convert, noise, saved, tensorwire
from zarr import codecs
from zarr.codecs import numcodecs as wrapped
from zarr.dtype import VariableLengthBytes

# It compresses, with near and far matches, and has chunks that Blosc splits into blocks.
CUBE = np.tile(np.random.default_rng(1).integers(0, 999, 5001), 60)[:300_000].reshape(50, 60, 100)
NARROW = """bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu
float4_e2m1fn int4 int2""".split()


def assert_reads(path, expected, *options):
    options = "--drop-dim-names", *options
    assert_same(np.load(convert(path, "read.npy", *options)), expected)
    if expected.ndim == 3:
        part = convert(path, "read.npy", "--slice", "3:,::-7,5", "--transpose", "1,0", *options)
        assert_same(np.load(part), expected[3:, ::-7, 5].T)


def with_tensorstore(path, driver="zarr3", **metadata):
    spec = {"driver": driver, "kvstore": {"driver": "file", "path": os.path.abspath(path)}}
    return ts.open(spec | {"metadata": metadata}, create=bool(metadata)).result()


def grid(*shape):
    return {"name": "regular", "configuration": {"chunk_shape": shape}}


def codec(name, **configuration):
    return {"name": name, "configuration": configuration}


def weather():
    variables = {
        "t": (("time", "y", "x"), CUBE[:8].astype("f4"), {"units": "1", "range": [0, 9.5]}),
        "packed": ("time", np.array([1.5, np.nan] * 4)),
        "gaps": ("time", np.array([2.5, np.nan] * 4)),
    }
    days = np.arange("2026-01-01", "2026-01-09", dtype="M8[D]").astype("M8[ns]")
    coordinates = {"time": days, "station": np.array(["Ås", "Oslo"], object)}
    return xr.Dataset(variables, coordinates, {"title": "weather", "version": 2})


@pytest.mark.parametrize("name", ["blosclz", "lz4", "lz4hc", "zlib", "zstd"])
@pytest.mark.parametrize("shuffle", [0, 1, 2])
def test_blosc(name, shuffle):
    for dtype, chunks, block in [
        ("i8", CUBE.shape, 0),
        ("u2", (7, 59, 33), 5000),
        ("u1", (9, 9, 9), 0),
    ]:
        compressors = numcodecs.Blosc(name, 5, shuffle, block)
        data, options = CUBE.astype(dtype), {"zarr_format": 2, "overwrite": True}
        zarr.create_array("a.zarr", data=data, chunks=chunks, compressors=compressors, **options)
        assert_reads("a.zarr", data)


@pytest.mark.parametrize("name", [None, "GZip", "Zlib", "Zstd", "LZ4"])
def test_version_2_in_the_other_orders(name):
    keys = {"name": "v2", "separator": "/" if name else "."}
    array = zarr.create_array(
        "a.zarr",
        shape=CUBE.shape,
        dtype=">f4",
        chunks=(20, 25, 30),
        order="F",
        fill_value=float("nan"),
        compressors=name and getattr(numcodecs, name)(),
        chunk_key_encoding=keys,
        zarr_format=2,
    )
    array[:30] = CUBE[:30]
    assert_reads("a.zarr", array[...].astype("f4"))


@pytest.mark.parametrize("location", ["start", "end"])
def test_tensorstores_nested_shards_and_transpositions(location):
    index = [codec("bytes", endian="big"), codec("crc32c")]
    inner = [codec("transpose", order=[1, 0, 2]), codec("bytes", endian="big"), codec("crc32c")]
    inner += [
        codec("blosc", cname="snappy", clevel=5, shuffle="shuffle", typesize=4),
        codec("crc32c"),
    ]
    for shape in [5, 5, 10], [10, 20, 20]:
        settings = {"codecs": inner, "index_codecs": index, "index_location": location}
        inner = [
            codec("transpose", order=[2, 0, 1]),
            codec("sharding_indexed", chunk_shape=shape, **settings),
        ]
    array = with_tensorstore(
        "a.zarr",
        shape=CUBE.shape,
        data_type="int32",
        chunk_grid=grid(40, 40, 60),
        codecs=inner,
        fill_value=-5,
        dimension_names=["z", None, "x"],
    )
    array[7:, :33] = CUBE[7:, :33].astype("i4")
    assert_reads("a.zarr", array.read().result())
    assert json.loads(tensorwire("inspect", "a.zarr", "--json"))["dim_names"] == ["z", None, "x"]


@pytest.mark.parametrize("version", [2, 3])
def test_every_dtype_of_numpy_both_ways(version):
    arrays = {np.dtype(kind).name: noise(kind, 5, 3) for kind in [*NUMBERS, "?", "c8", "c16"]}
    arrays |= {"in/scalar": noise("f4"), "in/empty": noise("f4", 0, 2)}
    group = zarr.open_group("a.zarr", mode="w", zarr_format=version)
    for name, array in arrays.items():
        group.create_array(name, data=array, chunks=(2,) * array.ndim)
    ours = zarr.open_group(convert("a.zarr", "b.zarr", "--chunks", "3,2", "--shards", "3,4"))
    for name, array in arrays.items():
        assert_same(np.asarray(ours[name][...]), array)
        assert_same(with_tensorstore(f"b.zarr/{name}").read().result(), array)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("dtype", [str, "<U5", ">U5", "S5", VariableLengthBytes()])
def test_strings_both_ways(version, dtype):
    texts, fill = ["größe", "", "a", "b c"], "?"
    if dtype in ["S5", VariableLengthBytes()]:
        texts, fill = [b"\xff\0x", b"", b"a", b"b c"], b"?"
    array = zarr.create_array(
        "a.zarr", shape=[7], chunks=[3], dtype=dtype, fill_value=fill, zarr_format=version
    )
    array[:4] = np.array(texts, array.dtype)
    assert (
        zarr.open_array(convert("a.zarr", "b.zarr", "--chunks", "2"))[...].tolist()
        == texts + [fill] * 3
    )


@pytest.mark.parametrize("name", NARROW)
def test_narrow_dtypes_both_ways(name):
    is_integer, dtype = name.startswith("int"), getattr(ml_dtypes, name)
    values = np.array([-2, 1, -1, 0] if is_integer else [0.5, 2, 4, 1]).astype(dtype)
    theirs = with_tensorstore("a.zarr", shape=[6], data_type=name, chunk_grid=grid(2), fill_value=1)
    theirs[:4] = values
    expected = np.append(values.astype("f4"), np.ones(2, "f4"))
    assert_reads("a.zarr", expected, "--cast", "f32")
    assert_same(
        with_tensorstore(convert("a.zarr", "b.zarr")).read().result().astype("f4"), expected
    )


@pytest.mark.parametrize("compression", ["none", "zstd", "deflate"])
def test_both_read_our_shards(compression):
    sparse = np.where(np.arange(50)[:, None, None] > 24, CUBE, 0)
    options = "--dim-names", "z,y,x", "--shards", "20,-1,64", "--compression", compression
    convert(saved(sparse), "a.zarr", "--chunks", "10,25,32", *options)
    array = zarr.open_array("a.zarr")
    assert (array.chunks, array.shards) == ((10, 25, 32), (20, 75, 64))
    assert (
        array.metadata.dimension_names == with_tensorstore("a.zarr").domain.labels == tuple("zyx")
    )
    assert_same(array[...], sparse)
    assert_same(with_tensorstore("a.zarr").read().result(), sparse)
    assert sorted(os.listdir("a.zarr/c")) == ["1", "2"]


@pytest.mark.parametrize("version", [2, 3])
def test_xarray_sees_the_same_dataset_after_a_rechunking(version):
    packed = {"dtype": "i2", "scale_factor": 0.5, "add_offset": 1.0, "_FillValue": -99}
    encoding = {"packed": packed, "gaps": {"_FillValue": -1e30}}
    weather().to_zarr("a.zarr", zarr_format=version, encoding=encoding)
    convert("a.zarr", "b.zarr", "--chunks", "-1,10,10")
    xr.testing.assert_identical(xr.open_zarr("b.zarr", consolidated=True), weather())
    assert_reads(
        "a.zarr", np.array([1, -99] * 4, "i2"), "--select", "packed", "--drop-metadata", "*"
    )


def test_what_we_lack_is_refused_by_name():
    group = zarr.open_group("a.zarr", mode="w", zarr_format=2)
    group.create_array("packed", data=CUBE, filters=[numcodecs.FixedScaleOffset(0, 1, "i8")])
    group.create_array("dates", data=np.zeros(2, "M8[s]"))
    group.create_array("good", data=CUBE)
    said = tensorwire("inspect", "a.zarr", status=1)
    assert 'codec "fixedscaleoffset"' in said and "<M8[s]" in said
    assert_reads("a.zarr", CUBE, "--skip-unsupported")


def test_s3_both_ways_and_in_place():
    client, prefix = boto3.client("s3"), f"{uuid.uuid4().hex}.zarr"
    weather().to_zarr("a.zarr")
    url = convert("a.zarr", f"s3://one/{prefix}", "--chunks", "1,30,100")
    convert(url, url, "--chunks", "4,20,50", "--shards", "4,60,100", "--exclude", "gaps")
    keys = [one["Key"] for one in client.list_objects_v2(Bucket="one", Prefix=prefix)["Contents"]]
    assert len([key for key in keys if "/t/c/" in key or "gaps" in key]) == 2
    for key in keys:
        os.makedirs(os.path.dirname(key), exist_ok=True)
        client.download_file("one", key, key)
    xr.testing.assert_identical(xr.open_zarr(prefix), weather().drop_vars("gaps"))
    recipes = (ROOT / "docs" / "recipes.md").read_text()
    [recipe] = re.findall(r"^tensorwire (convert s3://one/weather.zarr .*)", recipes, re.MULTILINE)
    tensorwire(*recipe.replace("weather.zarr", prefix).split())
    column = pq.read_table("t.parquet")["t"]
    assert column.type.dim_names == ["y", "x"]
    assert_same(column.combine_chunks().to_numpy_ndarray(), CUBE[2:5].astype("f4"))


@pytest.mark.parametrize("version", [2, 3])
def test_a_web_server_serves_a_consolidated_group(version):
    weather().to_zarr("a.zarr", zarr_format=version, consolidated=True)
    weather().to_zarr("b.zarr", zarr_format=version, consolidated=False)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=".")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        tensorwire("diff", f"{url}/a.zarr", "a.zarr")
        assert "consolidated" in tensorwire("inspect", f"{url}/b.zarr", status=1)
        convert("a.zarr", "c.zarr", "--cast-floats", "bf16", "--round")
        tensorwire("diff", f"{url}/c.zarr", "c.zarr")
        assert zarr.open_group("c.zarr")["time"].shape == (8,)
        assert_reads(f"{url}/b.zarr/t", CUBE[:8].astype("f4"), "--from", "zarr")
        server.shutdown()


def test_a_transposing_codec_of_zarr_python():
    filters, serializer = [codecs.TransposeCodec(order=(2, 0, 1))], codecs.BytesCodec(endian="big")
    options = {"chunks": (7, 8, 9), "shards": (14, 16, 90), "filters": filters}
    zarr.create_array("a.zarr", data=CUBE, serializer=serializer, **options)
    assert_reads("a.zarr", CUBE)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Adler32", {}),
        ("CRC32", {}),
        ("CRC32", {"location": "end"}),
        ("CRC32C", {"location": "start"}),
        ("Fletcher32", {}),
        ("JenkinsLookup3", {"initval": 5}),
    ],
)
def test_numcodecs_filters_and_checksums(version, name, settings):
    module = numcodecs if version == 2 else wrapped
    for dtype, stored in ("<i4", "<i2"), ("<u1", "<u1"), ("<f8", "<f8"):
        data, size = CUBE[:9, :11, :13].astype(dtype), np.dtype(stored).itemsize
        steps = [module.Delta(dtype=dtype, astype=stored), module.Shuffle(elementsize=size)]
        steps += [module.Zlib(), getattr(module, name)(**settings)]
        first = 3 if version == 2 else 1
        options = {"filters": steps[:first], "compressors": steps[first:], "overwrite": True}
        zarr.create_array("a.zarr", data=data, chunks=(5, 7, 13), zarr_format=version, **options)
        assert_reads("a.zarr", data)
    with open("a.zarr/0.0.0" if version == 2 else "a.zarr/c/0/0/0", "r+b") as chunk:
        chunk.seek(9)
        chunk.write(b"oops")
    assert "checksum" in tensorwire("convert", "a.zarr", "-o", "a.npy", status=1)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_store_in_a_zip(version):
    with zarr.storage.ZipStore("own.zip", mode="w") as zipped:
        weather().to_zarr(zipped, zarr_format=version)
    weather().to_zarr("a.zarr", zarr_format=version)
    shutil.make_archive("around", "zip", ".", "a.zarr")
    shutil.make_archive("inside", "zip", "a.zarr")
    for options in ["own.zip"], ["around.zip"], ["inside.zip", "--from", "zarr"]:
        tensorwire("convert", *options, "-o", "b.zarr")
        xr.testing.assert_identical(xr.open_zarr("b.zarr"), weather())


def test_version_2_of_every_dtype_and_of_one_array():
    arrays = {np.dtype(kind).name: noise(kind, 5, 3) for kind in [*NUMBERS, "?", "c8", "c16"]}
    np.savez("a.npz", **arrays, scalar=noise("f4"), text=np.array(["größe", ""]))
    ours = zarr.open_group(convert("a.npz", "a.zarr", "--zarr-version", "2", "--chunks", "2,2"))
    assert ours.metadata.zarr_format == 2 and ours["text"][...].tolist() == ["größe", ""]
    for name, array in arrays.items():
        assert_same(ours[name][...], array)
        assert_same(with_tensorstore(f"a.zarr/{name}", "zarr").read().result(), array)
    tensorwire("diff", "a.npz", "a.zarr")
    assert_same(zarr.open(convert(saved(CUBE), "b.zarr", "--zarr-version", "2"))[...], CUBE)
