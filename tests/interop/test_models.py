"""npy, ONNX and safetensors against their own libraries, and real weights."""

import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors
import safetensors.numpy
from conftest import NUMBERS, assert_same, convert, noise, saved, tensorwire
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper

NARROW = {
    "bf16": ml_dtypes.bfloat16,
    "f8e4m3fn": ml_dtypes.float8_e4m3fn,
    "f8e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "f8e5m2": ml_dtypes.float8_e5m2,
    "f8e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "f8e8m0": ml_dtypes.float8_e8m0fnu,
}


def saved_proto(proto):
    onnx.save_tensor(proto, "in.pb")
    return "in.pb"


@pytest.mark.parametrize("dtype", [*NUMBERS, "?", "c8", "c16"])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3, 4)])
def test_numpy_both_ways(dtype, shape):
    array = noise(dtype, *shape)
    swapped = array.byteswap().view(array.dtype.newbyteorder(">")) if array.itemsize > 1 else array
    for stored in [array, array.copy(order="F"), swapped]:
        back = np.load(convert(convert(saved(stored), "a.tensor"), "b.npy"))
        assert_same(back, array)
        assert back.flags.f_contiguous == stored.flags.f_contiguous


@pytest.mark.parametrize(
    "cells", [[["", "größe"], ["a\0b", "😀"]], [[b"\xff", b""], [b"a\0b", b"c"]]]
)
def test_numpy_strings_both_ways(cells):
    array = np.asfortranarray(cells)
    assert_same(np.load(convert(convert(saved(array), "a.compact"), "b.npy")), array)


@pytest.mark.parametrize("dtype", [*NUMBERS, "?", "c8", "c16", *NARROW.values()])
def test_onnx_both_ways(dtype):
    array = noise(dtype, 2, 3)
    proto = numpy_helper.from_array(array, "w")
    proto.doc_string = "weights"
    proto.metadata_props.add(key="unit", value="m")
    assert onnx.load_tensor(convert(convert(saved_proto(proto), "a.arrow"), "b.pb")) == proto

    values = np.array([1, 2, 4]).astype(dtype)
    typed = helper.make_tensor("w", proto.data_type, [3], values)
    assert not typed.raw_data
    assert_same(
        numpy_helper.to_array(onnx.load_tensor(convert(saved_proto(typed), "c.pb"))), values
    )


def test_onnx_strings_both_ways():
    proto = numpy_helper.from_array(np.array([["", "größe"]], dtype=object), "w")
    assert onnx.load_tensor(convert(convert(saved_proto(proto), "a.fb"), "b.pb")) == proto


@pytest.mark.parametrize("name", NARROW)
def test_every_narrow_float_has_the_value_that_ml_dtypes_gives_it(name):
    width = np.dtype(NARROW[name]).itemsize
    every = np.arange(256**width).astype(f"u{width}").view(NARROW[name])
    ours = np.load(convert(saved_proto(numpy_helper.from_array(every)), "a.npy", "--cast", "f32"))
    numbers = ~np.isnan(ours)
    assert_same(numbers, ~np.isnan(every.astype("f4")))
    assert_same(ours[numbers], every[numbers].astype("f4"))

    back = onnx.load_tensor(convert(saved(ours[numbers]), "b.pb", "--cast", name))
    assert_same(numpy_helper.to_array(back), every[numbers])


def contents(path):
    with safetensors.safe_open(path, "numpy") as file, open(path, "rb") as raw:
        return dict(safetensors.deserialize(raw.read())), file.metadata()


def test_safetensors_both_ways():
    arrays = {f"as {dtype}": noise(dtype, 2, 3) for dtype in [*NUMBERS, "?", "c8"]}
    arrays |= {"scalar": noise("f4"), "empty": noise("i2", 0, 2), "bf16": noise(NARROW["bf16"], 3)}
    safetensors.numpy.save_file(arrays, "in.safetensors", {"note": "größe"})
    ours, metadata = contents(convert(convert("in.safetensors", "a.arrow"), "b.safetensors"))
    assert ours == contents("in.safetensors")[0]
    assert metadata["note"] == "größe"


@pytest.mark.parametrize("name", NARROW)
def test_safetensors_opens_our_narrow_floats(name):
    array = noise(NARROW[name], 4)
    tensors, _ = contents(
        convert(saved_proto(numpy_helper.from_array(array, "w")), "a.safetensors")
    )
    assert (tensors["w"]["shape"], tensors["w"]["data"]) == ([4], array.tobytes())


def test_real_weights_come_back_from_messages_and_columns():
    model = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    convert(convert(convert(model, "a.tensor"), "b.arrow"), "c.safetensors")
    tensors, metadata = contents(model)
    assert len(tensors) > 100
    assert contents("c.safetensors") == (tensors, metadata)
    tensorwire("diff", model, "b.arrow")
