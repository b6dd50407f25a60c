"""torch.save and torch.load, both ways."""

import collections
import json
import os
import zipfile
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import convert, noise, tensorwire
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

DTYPES = """float32 float64 float16 bfloat16 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool
complex64 complex128 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu
float4_e2m1fn_x2""".split()
FORMS = [
    {"_use_new_zipfile_serialization": is_zip, "pickle_protocol": protocol}
    for is_zip in [True, False]
    for protocol in [2, 3, 4, 5]
]
Pair = collections.namedtuple("Pair", "first second")


class Slotted:
    __slots__ = ["held"]


class Subclass(torch.Tensor):
    pass


def bits(tensor):
    plain = tensor.detach().as_subclass(torch.Tensor).resolve_conj().resolve_neg()
    flat = plain.clone(memory_format=torch.contiguous_format).reshape(-1)
    return plain.dtype, plain.shape, flat.view(torch.uint8).numpy().tobytes()


def assert_reads(path, expected, *options):
    """By way of a bundle, so that nothing of the input's layout is left."""
    ours = convert(convert(path, "between.fbb", *options), "ours.pt")
    loaded = torch.load(ours, weights_only=True, mmap=True)
    assert list(loaded) == list(expected)
    assert {k: bits(v) for k, v in loaded.items()} == {k: bits(v) for k, v in expected.items()}


def network():
    torch.manual_seed(1)
    layers = torch.nn.Conv2d(2, 3, 2), torch.nn.BatchNorm2d(3), torch.nn.Linear(2, 2)
    return torch.nn.Sequential(*layers).to(memory_format=torch.channels_last)


def test_every_dtype_both_ways():
    def of(name):
        dtype = getattr(torch, name)
        cells = noise(bool if name == "bool" else "u1", 3, 2 * dtype.itemsize)
        return torch.from_numpy(cells.copy()).view(dtype)

    tensors = {name: of(name) for name in DTYPES}
    torch.save(tensors, "a.pt")
    assert_reads("a.pt", tensors)
    assert zipfile.ZipFile("ours.pt").testzip() is None
    del tensors["complex128"]
    theirs = load_file(convert("a.pt", "a.safetensors", "--exclude", "complex128"))
    assert {k: bits(v) for k, v in theirs.items()} == {k: bits(v) for k, v in tensors.items()}


@pytest.mark.parametrize("form", FORMS)
def test_views_have_their_values(form):
    cube, wave = torch.randn(4, 5, 6), torch.randn(3, 4, dtype=torch.complex64)
    views = {
        "whole": cube,
        "tied": cube,
        "turned": cube.permute(2, 0, 1),
        "stepped": cube[1:, ::2, 1::3],
        "spread": cube[0, 0].expand(3, 6),
        "windows": cube.flatten().unfold(0, 5, 2),
        "scalar": cube[3, 4, 5],
        "empty": cube[4:, :2],
        "conj": wave.conj().T,
        "neg": wave.clone().conj().imag,
        "both": torch._neg_view(wave.conj()),
        "parameter": torch.nn.Parameter(cube[1]),
        "subclass": cube[2].as_subclass(Subclass),
    }
    torch.save(views, "a.pt", **form)
    assert_reads("a.pt", views)
    os.rename("a.pt", "unnamed")
    assert "(pytorch)" in tensorwire("inspect", "unnamed")


@pytest.mark.parametrize("form", FORMS[::3])
def test_a_training_checkpoint_is_named_by_its_paths(form):
    model = network()
    optimizer = torch.optim.Adam(model[2].parameters())
    model(torch.randn(2, 2, 3, 3)).sum().backward()
    optimizer.step()
    slotted = Slotted()
    slotted.held = torch.ones(1)
    checkpoint = {
        "epoch": 3,
        "pytorch-lightning_version": "2.5",
        "state_dict": model.state_dict(),
        "optimizer_states": [optimizer.state_dict()],
        "hyper_parameters": Namespace(rate=0.1, weights=torch.ones(2), seed=2**80, raw=b"\xff"),
        "others": [Pair(1, torch.ones(3)), slotted, {7: torch.ones(4)}, {1.5}],
    }
    checkpoint["itself"] = checkpoint
    torch.save(checkpoint, "a.ckpt", **form)
    expected = {f"state_dict.{name}": tensor for name, tensor in model.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        expected |= {f"optimizer_states.0.state.{index}.{key}": state[key] for key in state}
    names = "hyper_parameters.weights", "others.0.1", "others.1.held", "others.2.7"
    expected |= {name: torch.ones(n) for name, n in zip(names, [2, 3, 1, 4], strict=True)}
    assert_reads("a.ckpt", expected)
    said = tensorwire("convert", "a.ckpt", "-o", "a.npz")
    assert said.count("warning") == 1 and '"epoch"' in said and "_metadata" not in said


@pytest.mark.parametrize("form", FORMS[::4])
def test_a_whole_module_has_the_names_of_its_state_dict(form):
    model = network()
    model[0].owner = [model]
    torch.save(model, "a.pth", **form)
    assert_reads("a.pth", model.state_dict())


def test_a_bare_tensor_has_no_name():
    torch.save(torch.arange(5), "a.pt")
    assert json.loads(tensorwire("inspect", "a.pt", "--json"))["name"] is None
    assert torch.equal(torch.load(convert("a.pt", "b.pt"), weights_only=True), torch.arange(5))


@pytest.mark.parametrize("form", FORMS[::7])
def test_what_is_no_dense_tensor_is_refused_by_name(form):
    class Call:
        def __reduce__(self):
            return os.mkdir, ("made",)

    others = {
        "sparse": torch.eye(2).to_sparse(),
        "quantized": torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint32),
        "meta": torch.ones(2, device="meta"),
        "numpy": np.ones(100_000),
        "storage": torch.ones(2).untyped_storage(),
    }
    torch.save({"call": Call(), **others, "good": torch.ones(2)}, "a.pt", **form)
    lines = tensorwire("inspect", "a.pt", status=1).splitlines()
    assert all(any(f'"{kind}": it is a {kind}' in line for line in lines) for kind in others)
    assert_reads("a.pt", {"good": torch.ones(2)}, "--skip-unsupported")
    assert not os.path.exists("made")


def test_torchscript_is_refused_by_name():
    torch.jit.script(torch.nn.Linear(2, 2)).save("a.pt")
    assert "TorchScript" in tensorwire("inspect", "a.pt", status=1)


def test_checksums_count_where_there_are_any():
    tensors = {"a": torch.full([100], 0x55, dtype=torch.uint8)[:3]}
    torch.save(tensors, "a.pt")
    Path("b.pt").write_bytes(Path("a.pt").read_bytes().replace(b"U" * 100, b"U" * 99 + b"V"))
    assert "checksum" in tensorwire("convert", "b.pt", "-o", "b.npz", status=1)
    with torch.utils.serialization.config.patch({"save.compute_crc32": False}):
        torch.save(tensors, "c.pt")
    assert_reads("c.pt", tensors)


def test_an_archive_that_was_zipped_again_or_is_big_endian():
    matrix = torch.randn(4, 5)
    torch.save({"a": matrix, "b": matrix.T[1:]}, "a.pt")
    with zipfile.ZipFile("a.pt") as old, zipfile.ZipFile("b.pt", "w", zipfile.ZIP_DEFLATED) as new:
        changed = {"a/byteorder": b"big", "a/data/0": matrix.numpy().byteswap().tobytes()}
        for name in reversed(old.namelist()):
            new.writestr(name, changed.get(name) or old.read(name))
    assert_reads("b.pt", torch.load("b.pt"))


def test_shards_are_read_by_their_index_and_their_folder():
    state, weight_map = network().state_dict(), {}
    os.mkdir("model")
    for number, names in enumerate([list(state)[:3], list(state)[3:]], 1):
        file = f"pytorch_model-{number:05}-of-00002.bin"
        torch.save({name: state[name] for name in names}, f"model/{file}")
        weight_map |= dict.fromkeys(names, file)
    torch.save({"step": torch.ones(1)}, "model/optimizer.pt")
    index = Path("model/pytorch_model.bin.index.json")
    index.write_text(json.dumps({"metadata": {"total_size": 1}, "weight_map": weight_map}))
    assert_reads(index, state)
    assert_reads("model", state)
    os.remove(f"model/{file}")
    assert file in tensorwire("inspect", "model", status=1)


def test_a_real_model_equals_its_safetensors():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    safe = hf_hub_download(name, "model.safetensors")
    try:
        pickled = hf_hub_download(name, "pytorch_model.bin")
    except OSError:
        # Some mirrors of the hub serve no pickles.
        torch.save(load_file(safe), pickled := "pytorch_model.bin")
    tensorwire("diff", pickled, safe)
