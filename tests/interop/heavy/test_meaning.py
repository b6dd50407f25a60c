"""Scales, missing values and named axes. The judge is what xarray or PyTorch then sees."""

import itertools
import json
import os
import subprocess

import netCDF4
import numpy as np
import pytest
import torch
import xarray as xr
import zarr
from conftest import BUILT, assert_same, convert, recipe, tensorwire
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file

ENCODINGS = [
    {},
    {"_FillValue": 1e20},
    {"dtype": "f4", "_FillValue": -9999.0},
    {"dtype": "f4", "_FillValue": None, "missing_value": -1.5},
    {"dtype": "i2", "_FillValue": 0, "scale_factor": 0.25, "add_offset": -1.0},
    {"dtype": "u1", "_FillValue": 255, "scale_factor": 0.5},
    {"dtype": "i4", "_FillValue": -7},
    {"dtype": "i1", "_FillValue": -1, "_Unsigned": "true"},
]
names = (f"{number}.zarr" for number in itertools.count())


def seen(path):
    return xr.open_zarr(path, chunks=None, consolidated=False).load()


def random_dataset(random):
    sizes = {axis: int(random.integers(2, 6)) for axis in ["time", "y", "x"]}
    days = np.datetime64("2026-01-01", "ns") + np.arange(sizes["time"]) * np.timedelta64(1, "D")
    data, encoding = xr.Dataset(coords={"time": days, "y": np.arange(sizes["y"]) / 2}), {}
    for name in "abc":
        axes = list(random.permutation(list(sizes))[: random.integers(1, 4)])
        values = random.integers(0, 100, [sizes[axis] for axis in axes]).astype(float)
        values[random.random(values.shape) < 0.3] = np.nan
        data[name] = axes, values, {"units": "K"}
        chunks = [int(size) for size in random.integers(1, 4, len(axes))]
        encoding[name] = ENCODINGS[random.integers(len(ENCODINGS))] | {"chunks": chunks}
    return data.assign_attrs(title="random"), encoding


def random_step(random, path, data):
    """Our inputs and options, and what xarray makes of the same request."""
    axis = str(random.choice(list(data.sizes) or ["time"]))
    kind, step = random.integers(7 if data.sizes else 3), int(random.choice([1, 2, -1]))
    if kind == 0:
        return [path, "--dequantize"], data
    if kind == 1:
        return [path, "--only", "[abc]", "--cast", random.choice(["f16", "f64", "i32", "u8"])], data
    if kind == 2:
        tensorwire("convert", path, "-o", "between.fbb", "--to", "flatbuffer-bundle")
        return ["between.fbb"], data
    if kind == 3:
        return [path, "--slice", f"{axis}=::{step}"], data.isel({axis: slice(None, None, step)})
    if kind == 4:
        return [path, "--slice", f"{axis}=-1"], data.isel({axis: -1})
    if kind == 5:
        options = {"data_vars": "minimal", "coords": "minimal", "compat": "equals", "join": "exact"}
        return [path, path, "--concat", "--axis", axis], xr.concat([data, data], axis, **options)
    order = data["a"].dims[::-1]
    turned = data.assign(a=data["a"].transpose(*order))
    return [path, "--only", "a", *(["--transpose", ",".join(order)] if order else [])], turned


@pytest.mark.parametrize("seed", range(4))
def test_any_chain_gives_what_xarray_gives_or_is_refused(seed):
    random, done = np.random.default_rng(seed), 0
    for _ in range(12):
        data, encoding = random_dataset(random)
        path, version = next(names), int(random.integers(2, 4))
        data.to_zarr(path, zarr_format=version, encoding=encoding, consolidated=False)
        data = seen(path)
        for _ in range(4):
            arguments, expected = random_step(random, path, data)
            output, version = next(names), str(random.integers(2, 4))
            command = [BUILT / "tensorwire", "convert", *arguments, "--zarr-version", version]
            if subprocess.run([*command, "-o", output], capture_output=True).returncode == 0:
                path, data, done = output, expected, done + 1
                xr.testing.assert_identical(seen(path), data)
    assert done >= 36


def month(start):
    days = np.datetime64(start, "ns") + np.arange(9) * np.timedelta64(1, "D")
    variables = {
        "t": (("time", "lat"), np.arange(27.0).reshape(9, 3)),
        "height": ("lat", [1, 2, 3]),
    }
    return xr.Dataset(variables, {"time": days, "lat": [50.0, 60.0, 70.0]})


def test_the_recipes_for_a_time_range_and_for_two_months():
    months = {"january": month("2026-01-01"), "february": month("2026-02-01")}
    for name, data in months.items():
        data.to_zarr(f"{name}.zarr")
    joining = "convert january.zarr february.zarr --concat --axis time -o winter.zarr".split()
    assert "units" in tensorwire(*joining, status=1)
    for name, data in months.items():
        encoding = {"time": {"units": "days since 2000-01-01"}}
        data.to_zarr(f"{name}.zarr", mode="w", encoding=encoding)
    recipe("--axis time")
    winter = xr.concat(list(months.values()), "time", data_vars="minimal")
    xr.testing.assert_identical(seen("winter.zarr"), winter)
    os.rename("winter.zarr", "weather.zarr")
    recipe("week.zarr")
    xr.testing.assert_identical(seen("week.zarr"), winter.isel(time=slice(2, 9)))


def test_the_recipe_that_fuses_and_splits_a_real_model():
    source = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    os.symlink(source, "model.safetensors")
    recipe("--fuse")
    parts, name = load_file(source), "encoder.layer.5.attention.self.{}.weight".format
    expected = torch.cat([parts[name(part)] for part in ["query", "key", "value"]])
    assert load_file("fused.safetensors")[name("qkv")].equal(expected)


@pytest.mark.parametrize("mode", ["nczarr", "zarr"])
@pytest.mark.parametrize("version", ["2", "3"])
def test_netcdf_c_keeps_its_masks_both_ways(mode, version):
    with netCDF4.Dataset(f"file://{os.getcwd()}/a.zarr#mode={mode},file", "w") as file:
        file.createDimension("t", 3)
        gaps = np.ma.masked_invalid([1.5, np.nan, 3])
        file.createVariable("v", "f4", "t", fill_value=1e20)[:] = gaps
        file.createVariable("w", "f8", "t", fill_value=np.nan)[:] = gaps
        file.createVariable("z", "i4", "t", zlib=True, shuffle=True, fletcher32=True)[:2] = [7, 300]
    ours = seen(convert("a.zarr", "b.zarr", "--zarr-version", version, "--compression", "deflate"))
    expected = [[1.5, np.nan, 3], [1.5, np.nan, 3], [7, 300, np.nan]]
    np.testing.assert_array_equal([ours[name] for name in "vwz"], expected)
    assert ours.attrs == {}
    if version == "2":
        with netCDF4.Dataset(f"file://{os.getcwd()}/b.zarr#mode=zarr,file") as file:
            assert file["v"][:].tolist() == [1.5, None, 3]


@pytest.mark.parametrize("source", [2, 3])
@pytest.mark.parametrize("target", ["2", "3"])
def test_zarr_keeps_its_groups_attributes_fill_values_and_chunks(source, target):
    odd = {"big": 2**70, "nan": float("nan"), "word": "NaN", "inside": [float("inf"), "1"]}
    root = zarr.open_group("a.zarr", mode="w", zarr_format=source, attributes=odd)
    root.create_group("empty/inner", attributes={"labels": ["cells"]})
    group = root.create_group("g", attributes=odd)
    group.create_array("x", shape=(7, 4), chunks=(2, 3), dtype="i2", fill_value=-9, attributes=odd)
    group["x"][:2] = 0
    assert tensorwire("convert", "a.zarr", "-o", "b.zarr", "--zarr-version", target) == ""
    back = zarr.open_group("b.zarr", use_consolidated=True)
    for path in ["", "g", "g/x", "empty/inner"]:
        own, theirs = (dict((one[path] if path else one).attrs) for one in [back, root])
        assert json.dumps(own, sort_keys=True) == json.dumps(theirs, sort_keys=True)
    array = back["g/x"]
    assert (array.fill_value, array.chunks, array.nchunks_initialized) == (-9, (2, 3), 2)
    assert_same(array[...], group["x"][...])

    options = "--rename", "g/=h/", "--transpose", "1,0", "--cast", "f32", "--drop-metadata", "w*"
    back = zarr.open_group(convert("a.zarr", "c.zarr", *options))
    assert sorted(back["h"].attrs) == ["big", "inside", "nan"] and "g" not in back
    assert (back["h/x"].fill_value, back["h/x"].chunks) == (-9, (3, 2))


def test_a_pyramid_stays_but_no_new_axis_gets_two_lengths():
    root = zarr.open_group("a.zarr", mode="w")
    for level, side in enumerate([8, 4]):
        root.create_array(str(level), data=np.ones((2, side)), dimension_names=["c", "x"])
    assert zarr.open_group(convert("a.zarr", "b.zarr", "--slice", "c=:1"))["1"].shape == (1, 4)
    assert '"x"' in tensorwire("convert", "a.zarr", "-o", "c.zarr", "--slice", "x=2:", status=1)
    root.attrs["multiscales"] = [{"axes": ["c", "x"]}]
    assert "multiscales" in tensorwire(
        "convert", "a.zarr", "-o", "c.zarr", "--slice", "c=0", status=1
    )
    month("2026-01-01").to_zarr("m.zarr")
    splitting = "convert m.zarr -o c.zarr --split t=a,b,c".split()
    assert 'axis "time" would have' in tensorwire(*splitting, status=1)


@pytest.mark.parametrize("shape", [(), (1,), (200,), (200, 1), (1, 300), (2, 3)])
@pytest.mark.parametrize("name", ["l.weight_scale", "l.weight_scale_inv"])
def test_f8_is_multiplied_by_its_scale(shape, name):
    torch.manual_seed(1)
    weight, scale = torch.randn(200, 300).to(torch.float8_e4m3fn), torch.rand(shape)
    save_file({"l.weight": weight, name: scale, "norm": torch.ones(2)}, "a.safetensors")
    os.mkdir("shards")
    convert("a.safetensors", "shards/model.safetensors", "--max-shard-size", "1")
    if shape == (2, 3):
        scale = scale.repeat_interleave(128, 0).repeat_interleave(128, 1)[:200, :300]
    expected = (weight.float() * (scale[:, None] if shape == (200,) else scale)).numpy()
    assert sorted(np.load(convert("a.safetensors", "a.npz", "--dequantize"))) == [
        "l.weight",
        "norm",
    ]
    options = "--dequantize", "--select", "l.weight", "--slice", "1::3,5:"
    assert_same(np.load(convert("shards", "a.npy", *options)), expected[1::3, 5:])


@pytest.mark.parametrize(
    ("names", "said"),
    [
        (["l.qweight", "l.qzeros"], "GPTQ"),
        (["l.weight", "l.weight.absmax"], "bitsandbytes"),
        (["l.weight", "l.weight_scale"], "i8 [2, 2] with a scale"),
        (["l.weight_scale"], "has no weight"),
    ],
)
def test_other_schemes_are_refused_by_name(names, said):
    torch.save({name: torch.ones(2, 2, dtype=torch.int8) for name in names}, "a.pt")
    assert said in tensorwire("convert", "a.pt", "-o", "a.npz", "--dequantize", status=1)
