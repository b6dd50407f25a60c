"""Published models, shards, npz and packed dtypes against onnx, safetensors and numpy."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from conftest import assert_same, convert, noise, recipe, tensorwire
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from safetensors import safe_open
from safetensors.numpy import load_file


def assert_all_same(actual, expected):
    assert sorted(actual) == sorted(expected) and len(expected) > 1
    for name, array in expected.items():
        assert_same(actual[name], array)


def load_shards(index):
    places = json.loads(Path(index).read_text())["weight_map"]
    shards = {file: load_file(Path(index).with_name(file)) for file in set(places.values())}
    assert len(shards) > 1
    return {name: shards[file][name] for name, file in places.items()}


def test_an_onnx_model_gives_its_weights_from_inside_and_from_beside_it():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    model = onnx.load(path)
    protos = {proto.name: proto for proto in model.graph.initializer}
    constants = [node for node in model.graph.node if node.op_type == "Constant"]
    protos |= {node.output[0]: node.attribute[0].t for node in constants}
    expected = {name: numpy_helper.to_array(proto) for name, proto in protos.items()}
    assert_all_same(load_file(convert(path, "a.safetensors")), expected)

    onnx.save(model, "split.onnx", save_as_external_data=True, location="weights.bin")
    assert "safe paths" in tensorwire("convert", "split.onnx", "-o", "b.npz")
    tensorwire("diff", "split.onnx", "b.npz")
    relative = {name.removeprefix("/"): array for name, array in expected.items()}
    assert_all_same(np.load(convert("split.onnx", "b.npz", "--rename", "/=")), relative)


@pytest.mark.parametrize(
    "name", ["sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"]
)
def test_a_checkpoint_is_sharded_halved_and_joined(name):
    path = hf_hub_download(name, "model.safetensors")
    expected = load_file(path)
    Path("shards").mkdir()
    convert(path, "shards/model.safetensors", "--max-shard-size", "30MB")
    assert_all_same(load_shards("shards/model.safetensors.index.json"), expected)
    with safe_open(next(Path("shards").glob("*.safetensors")), "numpy") as shard:
        assert shard.metadata()["format"] == "pt"
    assert_all_same(np.load(convert("shards", "all.npz")), expected)

    halved = load_file(convert("all.npz", "half.safetensors", "--cast-floats", "bf16", "--round"))
    floats = {key: array for key, array in expected.items() if array.dtype == "f4"}
    assert_all_same(halved, expected | {k: v.astype(ml_dtypes.bfloat16) for k, v in floats.items()})
    tensorwire("diff", "half.safetensors", "shards", "--rtol", "0.004", "--atol", "1e-38")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("compression", ["none", "deflate"])
def test_npz_both_ways(save, compression):
    arrays = {"a/b": np.asfortranarray(noise("f4", 3, 4)), "größe": np.array(["x", "yz"])}
    save("in.npz", **arrays)
    ours = convert(convert("in.npz", "a.fbb"), "out.npz", "--compression", compression)
    assert_all_same(np.load(ours), arrays)


@pytest.mark.parametrize("name", ["int4", "uint4", "int2", "uint2", "float4_e2m1fn"])
def test_odd_counts_and_transposes_are_packed_as_onnx_does(name):
    array = (np.arange(15) % 4).astype("u1").view(getattr(ml_dtypes, name)).reshape(3, 5)
    onnx.save_tensor(numpy_helper.from_array(array, "w"), "in.pb")
    ours = convert(convert("in.pb", "a.parquet"), "out.pb", "--transpose", "1,0")
    assert onnx.load_tensor(ours) == numpy_helper.from_array(array.T.copy(), "w")


def test_the_recipe_for_one_tensor_from_the_hub(monkeypatch):
    path = hf_hub_download("distilbert/distilgpt2", "model.safetensors")
    # The whole file would have to wait in a temporary one.
    monkeypatch.setenv("TMPDIR", "nowhere")
    recipe("hf://")
    with safe_open(path, "numpy") as file:
        assert_same(np.load("positions.npy"), file.get_tensor("transformer.wpe.weight"))
