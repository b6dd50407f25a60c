"""The gguf package's files, and its values to the bit."""

import json
import os
from pathlib import Path

import gguf
import numpy as np
import pytest
from conftest import assert_same, convert, noise, tensorwire
from model_files import save_gguf

Kind = gguf.GGMLQuantizationType
KINDS = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4".split()
KINDS += "IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S TQ1_0 TQ2_0 NVFP4".split()


def listed(*arguments):
    lines = tensorwire("inspect", "--json", *arguments).splitlines()
    return [json.loads(line) for line in lines if line.startswith("{")]


def test_exact_types_and_metadata():
    arrays = {kind: noise(kind, 2, 3, 4) for kind in ["f2", "f4", "f8", "i1", "i2", "i4", "i8"]}
    keys = [("int8", "less", -3), ("float32", "eps", 1e-5), ("bool", "yes", True)]
    keys += [("array", "words", ["a", "b"]), ("array", "nested", [[1], [2, 3]])]
    save_gguf("a.gguf", arrays, keys)
    assert '"words", "nested"' in tensorwire("convert", "a.gguf", "-o", "a.npz")
    for name, array in arrays.items():
        assert_same(np.load("a.npz")[name], array)
    metadata = {"general.architecture": "demo", "less": "-3", "eps": "1e-5", "yes": "true"}
    assert listed(convert("a.gguf", "a.safetensors"))[0]["metadata"] == metadata


@pytest.mark.parametrize("name", KINDS)
def test_any_blocks_give_the_same_values(name):
    elements, size = gguf.GGML_QUANT_SIZES[Kind[name]]
    blocks = noise("u1", 7, 400 * size)
    save_gguf("a.gguf", {"q": (blocks, Kind[name])})
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(blocks, Kind[name])
    for options, part in [([], expected), (["--slice", "1::2,5:-9"], expected[1::2, 5:-9])]:
        ours = np.load(convert("a.gguf", "a.npy", "--dequantize", *options))
        # Which NaN comes of two depends on the order of the operands.
        assert_same(*(np.where(np.isnan(values), np.nan, values) for values in [ours, part]))
    [line] = listed("a.gguf", "--digest", "--stats")
    assert (line["dtype"], line["shape"], line["bytes"]) == (name, [7, 400 * elements], blocks.size)
    assert "--dequantize" in tensorwire("convert", "a.gguf", "-o", "b.npy", status=1)


def test_every_other_type_is_listed_and_refused_by_name():
    sizes = gguf.GGML_QUANT_SIZES.items()
    # The package has a size for Q8_1 that ggml has left.
    others = {k: size for k, (n, size) in sizes if n > 1 and k.name not in [*KINDS, "Q8_1"]}
    save_gguf("a.gguf", {kind.name: (noise("u1", 2, size), kind) for kind, size in others.items()})
    expected = [(kind.name, 2 * size) for kind, size in others.items()]
    assert [(line["dtype"], line["bytes"]) for line in listed("a.gguf")] == expected
    assert "Q8_K" in tensorwire("convert", "a.gguf", "--dequantize", "-o", "a.npz", status=1)


def test_a_split_model_is_whole_or_refused():
    os.mkdir("model")
    arrays = {f"w{index}": noise("f4", index + 1) for index in range(5)}
    save_gguf("model/m.gguf", arrays, split_max_tensors=2)
    parts = sorted(Path("model").iterdir())
    for inputs in [parts[:1], parts, ["model"]]:
        assert [line["name"] for line in listed(*inputs)] == list(arrays)
    np.savez("a.npz", **arrays)
    tensorwire("diff", "a.npz", "model")
    assert "part 2 of 3" in tensorwire("inspect", parts[1], status=1)
    parts[2].unlink()
    assert parts[2].name in tensorwire("inspect", "model", status=1)


def test_big_endian_is_refused():
    save_gguf("a.gguf", {"w": noise("f4", 2)}, endianess=gguf.GGUFEndian.BIG)
    assert "big-endian" in tensorwire("inspect", "a.gguf", status=1)
