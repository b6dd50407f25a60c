"""HDF5 against h5py, and on what netCDF4 and Keras write."""

import json
import os
import re
import sys
import zipfile
from pathlib import Path

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import polars as pl
import pytest
import torch
import xarray as xr
import zarr
from conftest import NUMBERS, ROOT, assert_same, convert, noise, recipe, tensorwire
from hdf5_files import compact, create, implicit, matlab_file
from safetensors.torch import load_file

sys.path.append(str(ROOT / "tests" / "remote"))
from servers import Web

both_versions = pytest.mark.parametrize("libver", ["earliest", "latest"])
COMPRESSORS = [{}, {"compression": "gzip"}, {"compression": "lzf"}, hdf5plugin.Zstd()]
COMPRESSORS += [hdf5plugin.Blosc(name) for name in ["blosclz", "lz4"]]


def read(path, *options):
    with np.load(convert(path, "out.npz", "--drop-dim-names", *options)) as arrays:
        return dict(arrays)


def listed(path, *options):
    lines = tensorwire("convert", path, "--to", "json", "-o", "-", *options).splitlines()
    return {own["name"]: own for own in [json.loads(line) for line in lines if line[0] == "{"]}


def assert_as_h5py(path, *options, part=()):
    ours, names = read(path, *options), []
    with h5py.File(path) as file:
        file.visititems(lambda name, own: names.append(name) if hasattr(own, "shape") else None)
        assert sorted(ours) == sorted(names) and names
        for name in names:
            theirs = np.asarray(file[name][()])[part]
            assert_same(ours[name], np.asarray(theirs, theirs.dtype.newbyteorder("<")))


def add_random_dataset(file, name, random, rank):
    dtype = np.dtype(random.choice([*NUMBERS, "?", "c8", "c16"]))
    dtype = dtype.newbyteorder(random.choice(["<", ">"]))
    shape = tuple(random.integers(0 if random.random() < 0.1 else 1, 14, rank).tolist())
    values = random.integers(0, random.choice([2, 100]), shape).astype(dtype)
    options = {"fillvalue": np.ones((), dtype)} if random.random() < 0.5 else {}
    if rank and random.random() < 0.8:
        limits = [random.choice([max(size, 1), size + 9, None]) for size in shape]
        chunks = [int(random.integers(1, (limit or 20) + 1)) for limit in limits]
        options |= {"maxshape": tuple(limits), "chunks": tuple(chunks)}
        options |= {key: random.random() < 0.4 for key in ["shuffle", "fletcher32"]}
        options |= COMPRESSORS[random.integers(len(COMPRESSORS))]
    dataset = file.create_dataset(name, shape, dtype, **options)
    if random.random() < 0.9:
        is_partial = random.random() < 0.3
        part = tuple(slice(random.integers(size + 1) * is_partial, None) for size in shape)
        dataset[part] = values[part]


@both_versions
@pytest.mark.parametrize("seed", range(6))
def test_random_files_and_their_slices_are_what_h5py_reads(seed, libver):
    random = np.random.default_rng(seed)
    options = {"userblock_size": 1024 * (seed % 3), "track_order": seed % 2 == 1}
    with h5py.File("a.h5", "w", libver=libver, **options) as file:
        for number in range(150):
            name = "/".join([*random.choice(["a", "b", "ü"], random.integers(3)), str(number)])
            add_random_dataset(file, name, random, random.integers(5) if seed < 3 else 3)
    assert_as_h5py("a.h5")
    if seed >= 3:
        assert_as_h5py("a.h5", "--slice", "2:9,::-3,1::2", part=np.s_[2:9, ::-3, 1::2])


@both_versions
def test_deep_trees_and_paged_arrays(libver):
    with h5py.File("a.h5", "w", libver=libver) as file:
        for name, limits in {"fixed": (300, 600), "one": (300, None), "two": (None, None)}.items():
            dataset = file.create_dataset(name, (300, 500), "u2", chunks=(1, 1), maxshape=limits)
            dataset[::9, ::50], dataset[-20:, 290:] = 7, noise("u2", 20, 210)
    assert_as_h5py("a.h5", "--slice", "::3,::10", part=np.s_[::3, ::10])
    assert_as_h5py("a.h5", "--slice=-9:,-99:", part=np.s_[-9:, -99:])
    with h5py.File("b.h5", "w", libver=libver, track_order=libver == "latest") as file:
        for number in range(3000):
            file[f"{number:0200}"] = number
    assert_as_h5py("b.h5")


@both_versions
def test_rare_layouts_and_types(libver):
    with h5py.File("a.h5", "w", libver=libver) as file:
        create(file, "compact", noise("i2", 3, 5), compact)
        create(file, "implicit", noise("f4", 3, 5), implicit)
        if libver == "latest":
            create(file, "complex", noise("c8", 3), compact, h5py.h5t.COMPLEX_IEEE_F32LE)
        file["type"] = np.dtype(">f8")
        file.create_dataset("of a named type", data=[1, 2], dtype=file["type"])
        file["enum"] = np.array([0, 7], h5py.enum_dtype({"sea": 0, "ice": 7}, "i2"))
        for name, chunks in [("arrays", None), ("arrays in chunks", (2,))]:
            file.create_dataset(name, (5,), "(2,3)i4", chunks=chunks)[:] = noise("i4", 5, 2, 3)
        skipping = file.create_dataset("skipping", data=noise("u1", 8), chunks=4, compression=1)
        skipping.id.write_direct_chunk((4,), b"four", filter_mask=1)
    assert_as_h5py("a.h5")
    assert listed("a.h5")["enum"]["metadata"] == {"enum": '{"ice":7,"sea":0}'}


@pytest.mark.parametrize("sizes", [(4, 4), (8, 4), (4, 8)])
@pytest.mark.parametrize("is_old", [True, False])
def test_addresses_and_lengths_of_other_sizes(sizes, is_old):
    creation, access = h5py.h5p.create(h5py.h5p.FILE_CREATE), h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    creation.set_sizes(*sizes)
    oldest = h5py.h5f.LIBVER_EARLIEST if is_old else h5py.h5f.LIBVER_LATEST
    access.set_libver_bounds(oldest, h5py.h5f.LIBVER_LATEST)
    with h5py.File(h5py.h5f.create(b"a.h5", fcpl=creation, fapl=access)) as file:
        for number in range(20):
            file.create_dataset(f"{number}", data=noise("f4", 9, 9), chunks=(2, 2), compression=1)
        file.attrs["text"] = "ü"
    assert_as_h5py("a.h5")
    assert "text = ü" in tensorwire("inspect", "a.h5")


def test_bf16_is_not_taken_for_f16():
    kind, values = h5py.h5t.IEEE_F32LE.copy(), torch.tensor([1.5, -3e30]).bfloat16()
    kind.set_fields(15, 7, 8, 0, 7)
    kind.set_precision(16)
    kind.set_size(2)
    with h5py.File("a.h5", "w") as file:
        create(file, "w", values.view(torch.int16).numpy(), compact, kind)
    assert load_file(convert("a.h5", "a.safetensors"))["w"].equal(values)


@both_versions
def test_strings_and_attributes(libver):
    words = np.array([f"größe {number}" * (number % 3) for number in range(70_002)], object)
    attributes = {"text": "ü", "bytes": np.bytes_(b"\xb0C"), "nan": np.nan, "flag": True}
    attributes |= {"matrix": np.eye(2, dtype=">i2"), "words": ["a", "b"], "one": [0.5]}
    attributes |= {"valid_min": [2]}
    with h5py.File("a.h5", "w", libver=libver) as file:
        file.create_dataset("words", words.shape, h5py.string_dtype())[:] = words
        file["word"], file["fixed"] = "ü", np.array([b"a", b"bcd"])
        file.create_dataset("some", (5,), h5py.string_dtype(), chunks=2, compression=1)[2] = "c"
        file["word"].attrs.update(attributes, link=file["words"].ref)
        if libver == "latest":
            file["word"].attrs["long"] = np.arange(20_000)
    arrays, metadata = read("a.h5"), listed("a.h5", "--select", "word")["word"]["metadata"]
    assert (arrays["words"].tolist(), arrays["word"]) == (words.tolist(), "ü")
    assert arrays["fixed"].tolist() == [b"a", b"bcd"]
    assert arrays["some"].tolist() == ["", "", "c", "", ""]
    assert libver == "earliest" or json.loads(metadata.pop("long")) == list(range(20_000))
    texts = ["ü", "°C", "NaN", "true", "[[1,0],[0,1]]", '["a","b"]', "[0.5]", "2"]
    assert metadata == dict(zip(attributes, texts, strict=True))
    assert 'the attribute "link" of "word"' in tensorwire("inspect", "a.h5", "--select", "word")


@both_versions
def test_what_is_no_tensor_is_named_and_the_rest_is_read(libver):
    Path("secret").write_bytes(b"hush")
    narrow = h5py.h5t.STD_I16LE.copy()
    narrow.set_precision(12)
    with h5py.File("a.h5", "w", libver=libver) as file:
        file["good"], file["soft"], file["loop"] = [1], h5py.SoftLink("/nowhere"), file["/"]
        file.create_dataset("external files", (4,), "u1", external=[("secret", 0, 4)])
        file["link to an external"] = h5py.ExternalLink("secret", "/x")
        file.create_virtual_dataset("virtual", h5py.VirtualLayout((4,), "u1"))
        file["compound"], file["without a shape"] = np.zeros(2, "f4,f4"), h5py.Empty("f4")
        file["opaque"], file["float of 16"] = np.void(b"ab"), np.ones(1, np.longdouble)
        file.create_dataset("differ in length", (2,), h5py.vlen_dtype("i4"))
        file.create_dataset("scale-offset", data=[1, 2], scaleoffset=0)
        create(file, "12 bits", noise("i2", 2), compact, narrow)
        names = set(file) - {"good", "soft", "loop"}
    for name in names:
        assert tensorwire("inspect", "a.h5", "--select", name, status=1).count(name) == 2
    assert list(read("a.h5", "--skip-unsupported")) == ["good"]
    said = tensorwire("inspect", "a.h5", "--select", "good")
    assert '"soft" to "/nowhere"' in said and '"loop", which is a second name' in said


def test_matlab_s_arrays_have_its_shapes():
    cube = noise("f8", 2, 3, 4)
    with matlab_file("a.mat") as add:
        add("cube", cube, "double")
        add("s/mask", np.array([[1, 0]], "u1"), "logical", MATLAB_int_decode=1)
        add("empty", np.array([0, 3], "u8"), "single", MATLAB_empty=1)
        add("z", np.array([[(1, 2)]], [("real", "f8"), ("imag", "f8")]), "double")
        inner = add("#refs#/a", cube, "double")
        add("cell", np.array([[inner.ref]], h5py.ref_dtype), "cell")
        add("handle", np.ones((1, 6), "u4"), "string", MATLAB_object_decode=3)
        add("sparse/data", cube, "double").parent.attrs["MATLAB_sparse"] = 3
    arrays = read("a.mat", "--skip-unsupported")
    expected = {"cube": cube, "s/mask": np.array([[True, False]]), "z": np.array([[1 + 2j]])}
    for name, array in (expected | {"empty": np.zeros((0, 3), "f4")}).items():
        assert_same(arrays.pop(name), array)
    assert not arrays
    assert "sparse matrix" in tensorwire("inspect", "a.mat", "--select", "sparse", status=1)


@pytest.mark.parametrize("flavour", ["NETCDF4", "NETCDF4_CLASSIC"])
@pytest.mark.parametrize("version", ["2", "3"])
def test_netcdf_is_the_same_in_xarray_as_its_zarr(flavour, version):
    with netCDF4.Dataset("a.nc", "w", format=flavour) as file:
        file.setncatts({"title": "größe", "none": ""} | {f"n{n}": n / 2 for n in range(9)})
        for axis, size in {"time": None, "y": 3, "x": 2, "letters": 4}.items():
            file.createDimension(axis, size)
        file.createVariable("time", "i4", "time").units = "days since 2026-01-01"
        options = {"zlib": True, "fletcher32": True, "fill_value": -1, "chunksizes": (2, 2)}
        packed = file.createVariable("packed", "i2", ("time", "y"), **options)
        packed.scale_factor, packed.add_offset = 0.1, 3.0
        file["time"][:], packed[:3] = range(5), np.arange(9).reshape(3, 3)
        file.createVariable("x", "f4", ("y", "letters"), fill_value=np.nan)[1] = 7
        file.createVariable("unwritten", "f8", "x", fill_value=1e20)
        file.createVariable("scalar", "f8")[...] = 2.5
        if flavour == "NETCDF4":
            file.createVariable("y", "i8", ("y", "time"))[:] = np.ones((3, 5))
            group = file.createGroup("inner")
            group.source = "a model"
            group.createVariable("names", str, "letters")[:] = np.array(["a", "ü", "", "d"])
    assert "warning" not in tensorwire("convert", "a.nc", "-o", "a.zarr", "--zarr-version", version)
    for group in [None, "inner"][: 1 + (flavour == "NETCDF4")]:
        with xr.open_dataset("a.nc", group=group) as theirs:
            xr.testing.assert_identical(xr.open_zarr("a.zarr", group=group, chunks=None), theirs)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", ["2", "3"])
def test_netcdf_s_chars_and_missing_strings_open_in_xarray(version):
    words = xr.Dataset({"city": ("x", ["Zürich", ""]), "code": ("x", np.array([b"ab", b"c"]))})
    words.to_netcdf("a.nc", format="NETCDF4_CLASSIC")
    convert(convert("a.nc", "a.zarr"), "b.zarr", "--zarr-version", version)
    xr.testing.assert_identical(xr.open_zarr("b.zarr", chunks=None), words)
    with netCDF4.Dataset("b.nc", "w") as file:
        file.createVariable("word", str, file.createDimension("x", 2), fill_value="NA")[0] = "a"
        file.createVariable("char", "S1", "x", fill_value=b" ")[0] = b"a"
    back = xr.open_zarr(convert("b.nc", "c.zarr", "--zarr-version", version), chunks=None)
    assert back["word"].isnull().values.tolist() == [False, True] and back["char"][0] == b"a"


def test_the_filling_of_a_short_variable_is_missing():
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createVariable("time", "i4", file.createDimension("time"))[:] = range(3)
        file.createVariable("short", "i2", "time").scale_factor = 0.5
        file["short"][0] = 1
    arrays = read("a.nc", "--dequantize")
    np.testing.assert_equal(arrays["short"], [1, np.nan, np.nan])
    assert arrays["time"].dtype == "i4"


@pytest.mark.parametrize("dtype", ["i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_netcdf_s_default_fill_value_is_missing(dtype):
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createVariable("v", dtype, file.createDimension("x", 3)).scale_factor = 0.5
        file["v"][:] = np.ma.masked_array([1, 2, 3], [False, True, False])
    np.testing.assert_equal(read("a.nc", "--dequantize")["v"], [1, np.nan, 3])


def test_a_group_s_attributes_follow_its_arrays_or_are_named():
    with h5py.File("a.h5", "w") as file:
        for name in "pq":
            file[f"{name}/a"] = [1]
            file[name].attrs[f"of_{name}"] = 1

    def renamed(*options):
        said = tensorwire("convert", "a.h5", "-o", "a.zarr", *options)
        return {name: list(own.attrs) for name, own in zarr.open("a.zarr").groups()}, said

    assert renamed("--rename", "p/=q/", "--rename", "q/=p/") == ({"p": ["of_q"], "q": ["of_p"]}, "")
    assert renamed("--select", "p/a", "--rename", "p/=q/") == ({"q": ["of_p"]}, "")
    assert '"p/of_p"' in renamed("--select", "p/a", "--rename", "p/=")[1]
    groups, said = renamed("--rename", "p/a=q/b")
    assert groups == {"q": ["of_q"]} and '"p/of_p"' in said


def test_heaps_that_overlap_are_not_read_over_and_over():
    with h5py.File("a.h5", "w") as file:
        file["words"] = np.array(["x" * 66_000] * 200, h5py.string_dtype())
    assert len(read("a.h5")["words"]) == 200
    data = bytearray(Path("a.h5").read_bytes())
    for start in [found.start() for found in re.finditer(b"GCOL", data)]:
        data[start + 8 : start + 16] = (len(data) - start).to_bytes(8, "little")
        data[start + 24 : start + 32] = (len(data) - start - 32).to_bytes(8, "little")
    Path("a.h5").write_bytes(data)
    assert "again and again" in tensorwire("convert", "a.h5", "-o", "a.fb", status=1)


def test_a_netcdf_enum_and_netcdf_3():
    with netCDF4.Dataset("a.nc", "w") as file:
        kind = file.createEnumType("u1", "cloud", {"clear": 0, "missing": 255})
        file.createVariable("sky", kind, file.createDimension("x", 2), fill_value=255)[0] = 0
    sky = listed("a.nc")["sky"]
    assert (sky["data"], sky["metadata"]["_FillValue"]) == ([0, 255], "255")
    netCDF4.Dataset("b.nc", "w", format="NETCDF3_CLASSIC").close()
    assert "NetCDF-3" in tensorwire("inspect", "b.nc", status=1)


def test_the_recipe_for_a_time_range():
    os.symlink(ROOT / "samples", "samples")
    recipe("weather.nc")
    with xr.open_dataset("samples/weather.nc") as whole:
        days = xr.open_zarr("days.zarr", chunks=None)
        xr.testing.assert_identical(days, whole.isel(time=slice(2, 9)))
    assert zarr.open("days.zarr")["t"].dtype == "i2"


def test_the_recipe_for_a_search_benchmark():
    train = np.random.default_rng(1).random((1000, 25), "f4")
    with h5py.File("glove-25-angular.hdf5", "w") as file:
        file["train"], file["test"], file["neighbors"] = train, train[:9], noise("i4", 9, 100)
        file.attrs["distance"] = "angular"
    recipe("glove-25")
    assert_same(pl.read_parquet("train.parquet")["train"].to_numpy(), train)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_recipe_for_keras(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    monkeypatch.setenv("KERAS_HOME", os.getcwd())
    import keras

    layers = [keras.Input([90]), keras.layers.Dense(80), keras.layers.Dense(2, dtype="bfloat16")]
    model = keras.Sequential(layers)
    model.compile("adam", "mse")
    model.save("model.keras")
    recipe("model.keras")
    ours = load_file("keras.safetensors")
    names = [f"layers/{layer}/vars/{number}" for layer in ["dense", "dense_1"] for number in "01"]
    assert sorted(ours) == names and ours[names[2]].dtype == torch.bfloat16
    assert all(ours[name].equal(own.value) for name, own in zip(names, model.weights, strict=True))
    model.save("legacy.h5")
    assert "[90, 80]" in tensorwire("inspect", "legacy.h5", "--skip-unsupported")

    os.mkdir("shards")
    model.save_weights("shards/m.weights.json", max_shard_size=2.7e-5)
    assert set(names) < set(load_file(convert("shards", "all.safetensors")))
    os.replace("shards/m_00001.weights.h5", "shards/m_00009.weights.h5")
    assert '"m_00001.weights.h5" is missing' in tensorwire("inspect", "shards", status=1)
    os.link("shards/m_00009.weights.h5", "shards/m_00001.weights.h5")
    assert "leaves out" in tensorwire("inspect", "shards", status=1)
    small = keras.Sequential([keras.Input([2]), keras.layers.Dense(2)])
    small.quantize("int8")
    small.save("int8.keras")
    assert "quantized" in tensorwire("inspect", "int8.keras", "--dequantize", status=1)

    data = bytearray(Path("model.keras").read_bytes())
    Path("unnamed").write_bytes(data)
    with zipfile.ZipFile("model.keras") as old, zipfile.ZipFile("small.keras", "w", 8) as new:
        new.writestr("model.weights.h5", old.read("model.weights.h5"))
    tensorwire("diff", "unnamed", "small.keras")
    data[data.index(ours[names[0]].numpy().tobytes())] ^= 1
    Path("model.keras").write_bytes(data)
    assert "checksum" in tensorwire("convert", "model.keras", "-o", "a.fbb", status=1)


@both_versions
@pytest.mark.parametrize("length", [10, 2000])
def test_a_listing_takes_few_requests(libver, length):
    with h5py.File("a.h5", "w", libver=libver) as file:
        for number in range(2000):
            file[f"demo_{number}"] = np.zeros(length, "f4")
    with Web() as web:
        web.files["a.h5"] = Path("a.h5").read_bytes()
        assert "2000 tensors" in tensorwire("inspect", f"{web.url}/a.h5").replace(",", "")
        assert len(web.requests) <= 30


@both_versions
def test_a_slice_fetches_only_its_chunks(libver):
    cube = noise("f4", 64, 256, 256)
    with h5py.File("a.h5", "w", libver=libver) as file:
        file.create_dataset("x", data=cube, chunks=(1, 32, 256))
    with Web() as web:
        web.files["a.h5"] = Path("a.h5").read_bytes()
        assert_same(read(f"{web.url}/a.h5", "--slice", "30:34")["x"], cube[30:34])
        assert web.sent < 2 * cube[30:34].nbytes and len(web.requests) < 12
