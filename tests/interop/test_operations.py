"""Casts, views, joins and statistics against numpy and ml_dtypes."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from conftest import assert_same, convert, noise, saved, tensorwire
from onnx import numpy_helper

FLOATS = [np.dtype(name) for name in ["float64", "float32", "float16"]]
FLOATS += [
    np.dtype(getattr(ml_dtypes, name))
    for name in "bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz".split()
]
FLOATS += [np.dtype(ml_dtypes.float4_e2m1fn)]
INTEGERS = [np.dtype(f"{sign}{width}") for sign in "iu" for width in [1, 2, 4, 8]]
INTEGERS += [np.dtype(getattr(ml_dtypes, name)) for name in ["int4", "uint4", "int2", "uint2"]]


def limits(dtype):
    return ml_dtypes.finfo(dtype) if dtype in FLOATS else ml_dtypes.iinfo(dtype)


def every_value(dtype):
    return np.arange(1 << limits(dtype).bits).astype(f"u{dtype.itemsize}").view(dtype)


def hard_values(dtype):
    """Each tie of the narrower floats and its neighbours, their subnormals, and NaNs."""
    if dtype.itemsize <= 2:
        return every_value(dtype)
    with np.errstate(all="ignore"):
        steps = [np.unique(every_value(narrow).astype("f8")) for narrow in FLOATS[2:]]
        ties = np.concatenate([(values[1:] + values[:-1]) / 2 for values in steps]).astype(dtype)
        beside = [np.nextafter(ties, dtype.type(side)) for side in [-np.inf, np.inf]]
    return np.concatenate([ties, *beside, noise(dtype, 5000), np.arange(-999, 999, 0.5, dtype)])


def cast(array, dtype, *options):
    onnx.save_tensor(numpy_helper.from_array(array), "in.pb")
    output = convert("in.pb", "out.pb", "--cast", dtype.name, *options)
    return numpy_helper.to_array(onnx.load_tensor(output))


def rounded_once(values, dtype):
    """ml_dtypes rounds an f64 twice, by way of f32. Rounding to odd first mends that."""
    if dtype in INTEGERS:
        return np.rint(values).astype("u8" if dtype == "u8" else "i8").astype(dtype)
    if dtype in FLOATS[:3]:
        return values.astype(dtype)
    single = values.astype("f4")
    is_even_and_off = np.isfinite(values) & (single != values) & (single.view("u4") % 2 == 0)
    towards = np.where(values > single, np.inf, -np.inf).astype("f4")
    return np.where(is_even_and_off, np.nextafter(single, towards), single).astype(dtype)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("source", FLOATS + [t for t in INTEGERS if t.itemsize <= 2], ids=str)
def test_casts_round_and_saturate_like_the_peers(source):
    array = hard_values(source)
    values = array.astype("f8")
    for target in FLOATS + INTEGERS:
        has_nan = target in FLOATS and np.isnan(np.float32("nan").astype(target))
        has_inf = target in FLOATS and np.isinf(np.float32("inf").astype(target))
        low, high = float(limits(target).min), float(limits(target).max)
        # An f64 can't state the largest 64-bit integer.
        is_known = (values < high) | (target not in ["i8", "u8"])
        kept = np.where(np.isnan(values), has_nan, is_known)
        within = np.where(np.isinf(values) & has_inf, values, values.clip(low, high))[kept]
        ours, theirs = cast(array[kept], target, "--saturate"), rounded_once(within, target)
        numbers = ~np.isnan(within)
        assert_same(ours[numbers], theirs[numbers])
        assert np.isnan(ours[~numbers].astype("f8")).all()


@pytest.mark.parametrize("index", ["1", "-1,::2", "...,::-1", "1:100,...,-2", "3:0:-2,:,1:1"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_slices_are_numpys(index, order):
    array = noise("i2", 4, 5, 6).copy(order=order)
    assert_same(np.load(convert(saved(array), "a.npy", "--slice", index)), eval(f"array[{index}]"))


def test_the_changes_combine():
    a, b = np.random.default_rng(1).normal(size=(2, 4, 5, 6))
    options = ["--slice", "::-1,1:", "--transpose", "2,0,1", "--reshape", "-1,8", "--stack"]
    convert(saved(a, "a.npy"), "out.npy", saved(b, "b.npy"), *options, "--cast", "f16", "--round")
    expected = [one[::-1, 1:].transpose(2, 0, 1).reshape(-1, 8).astype("f2") for one in [a, b]]
    assert_same(np.load("out.npy"), np.stack(expected))


@pytest.mark.parametrize("dtype", ["f2", "f4", "i1", "u1", "i4"])
def test_statistics_are_numpys(dtype):
    array = noise(dtype, 300, 301)
    stats = json.loads(tensorwire("inspect", "--json", "--stats", saved(array)))["stats"]
    finite = array[np.isfinite(array)].astype("f8")
    expected = {name: getattr(finite, name)() for name in ["min", "max", "mean", "std"]}
    expected |= {"nan": np.isnan(array).sum(), "inf": np.isinf(array).sum()}
    assert stats == pytest.approx(expected | {"zeros": (finite == 0).sum()}, rel=1e-9)
