"""torch.save and torch.load, both ways."""

import collections
import enum
import json
import os
import zipfile
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import NUMBERS, assert_same, convert, noise, tensorwire
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.tensor import DTensor, Shard, init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore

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


class Split(enum.IntEnum):
    TEST = 1
    TRAIN = 0


class Tied(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(2))
        self.first = torch.nn.Linear(2, 2, bias=False)
        self.again = self.first
        self.head = torch.nn.Linear(2, 2)
        self.head.weight = self.first.weight
        self.register_buffer("seen", torch.zeros(2))

    def forward(self, x):
        return self.head(self.again(self.first(x))) * self.scale + self.seen


def ignore(*_):
    pass


def hooked():
    model = Tied()
    for module in model, model.first:
        module.register_load_state_dict_pre_hook(ignore)
        module.register_forward_hook(model.forward)
    return model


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


MODULES = {
    "lstm": lambda: torch.nn.LSTM(2, 2, 2),
    "tied": Tied,
    "hooked": hooked,
    "compiled": lambda: torch.compile(Tied(), backend="eager"),
    "compiled_within": lambda: torch.nn.Sequential(torch.compile(Tied(), backend="eager")),
    "fx": lambda: torch.fx.symbolic_trace(Tied()),
    "checkpointed": lambda: torch.nn.Sequential(checkpoint_wrapper(Tied())),
    "normed": lambda: torch.nn.utils.spectral_norm(torch.nn.Linear(2, 2)),
    "transformer": lambda: torch.nn.Transformer(4, 2, 1, 1, 4, batch_first=True),
    "listed": lambda: torch.nn.ParameterList([torch.ones(1), torch.ones(2)]),
}


@pytest.mark.parametrize("form", [FORMS[0], FORMS[-1]])
@pytest.mark.parametrize("kind", MODULES)
def test_any_module_has_exactly_its_state_dict(kind, form):
    model = MODULES[kind]()
    torch.save({"a": model, "b": model}, "a.pt", **form)
    assert_reads("a.pt", model.state_dict(prefix="a.") | model.state_dict(prefix="b."))
    assert ("state dict" in tensorwire("inspect", "a.pt")) == (kind == "normed")


@pytest.mark.parametrize("form", FORMS[::2])
def test_what_a_module_has_besides_its_state_dict_is_named(form):
    model = torch.nn.Linear(2, 2)
    model.register_buffer("cache", torch.ones(2), persistent=False)
    model.masks, model._rate, model.weight.grad_copy = [torch.ones(2)], 0.5, torch.ones(2)
    torch.save(model, "a.pt", **form)
    assert_reads("a.pt", model.state_dict())
    said = tensorwire("convert", "a.pt", "-o", "a.npz")
    assert 'state dict are left out: "weight.grad_copy", "cache", "masks"\n' in said
    assert 'no tensors are left out: "training", "in_features", "out_features", "_rate"\n' in said


def test_a_lazy_modules_parameters_are_named():
    torch.save(torch.nn.LazyLinear(2), "a.pt")
    assert 'left out: "weight", "bias"' in tensorwire("convert", "a.pt", "-o", "a.npz")


def test_a_quantized_module_is_refused():
    torch.save(torch.ao.quantization.quantize_dynamic(network()), "a.pt")
    assert "it is a quantized tensor" in tensorwire("inspect", "a.pt", status=1)


@pytest.mark.parametrize("form", FORMS[::7])
def test_every_value_that_is_dropped_is_named(form):
    noted, queue = torch.ones(1), collections.deque([torch.ones(1)], 5)
    noted.unit = "m"
    ordered = collections.OrderedDict(w=torch.ones(1))
    ordered.step = 3
    holder = Namespace(w=torch.ones(1), _seed=1)
    values = {"none": None, "empty": [], "t": noted, "q": queue, "d": ordered, "o": holder}
    values["itself"] = values
    torch.save(values, "a.pt", **form)
    dropped = '"none", "empty", "t.unit", "q.1", "d.step", "o._seed", "itself"\n'
    assert tensorwire("convert", "a.pt", "-o", "a.npz").endswith(f"left out: {dropped}")


@pytest.mark.parametrize("form", FORMS[::2])
def test_a_key_is_spelled_as_python_prints_it(form):
    keys = [np.int64(2), np.uint8(0), np.int16(-1), np.uint64(2**64 - 1), 2**70, -(2**63) - 1]
    keys += [0.5, 3.0, 1e-5, 1e16, -np.inf, np.float32(0.1), np.float64(0.3), np.float16(1.5)]
    keys += [True, None, np.str_("hé"), "long" * 1000, torch.float16]
    spelled = {key: str(key) for key in keys}
    spelled |= {"ä".encode(): "ä", np.bytes_(b"b"): "b", ("x", (np.int8(7), 8)): "x.7.8"}
    spelled |= {Pair(1, "a"): "Pair(1,a)"}
    torch.save({key: torch.tensor(at) for at, key in enumerate(spelled)}, "a.pt", **form)
    assert_reads("a.pt", {name: torch.tensor(at) for at, name in enumerate(spelled.values())})

    torch.save({split: torch.tensor(split.value) for split in Split}, "b.pt", **form)
    read = {name: int(value) for name, value in np.load(convert("b.pt", "b.npz")).items()}
    assert read in [{"TEST": 1, "TRAIN": 0}, {"Split(1)": 1, "Split(0)": 0}]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ([1, "1"], "the same name"),
        ([b"a", "a"], "the same name"),
        ([("a", "b"), "a.b"], "the same name"),
        ([b"\xff"], "no spelling"),
        (["\ud800"], "no spelling"),
        ([Slotted()], "no spelling"),
        ([np.datetime64("2020")], "no spelling"),
    ],
)
def test_keys_that_give_no_name_of_their_own_are_refused(keys, words):
    torch.save({key: torch.zeros(1) for key in keys} | {"good": torch.ones(1)}, "a.pt")
    assert words in tensorwire("convert", "a.pt", "-o", "a.npz", status=1)
    assert_reads("a.pt", {"good": torch.ones(1)}, "--skip-unsupported")


@pytest.mark.parametrize("form", FORMS)
def test_numpy_arrays_are_tensors(form):
    cube = noise("f4", 20, 50, 80)
    arrays = {kind: noise(kind, 2, 3) for kind in [*NUMBERS, "c8", "c16", "?"]}
    arrays |= {"cube": cube, "tied": cube, "fortran": cube.T, "turned": cube.transpose(1, 2, 0)}
    arrays |= {"stepped": cube[::2, 3], "scalar": np.array(2.5), "empty": cube[:0]}
    arrays |= {"text": np.array(["a", "hé"]), "bytes": np.array([b"\xff", b"ab"])}
    arrays["fixed"] = np.frombuffer(b"abcd", "u2")
    torch.save(arrays | {"big": np.arange(3, dtype=">i4")}, "a.pt", **form)
    ours = dict(np.load(convert("a.pt", "a.npz")))
    assert_same(ours.pop("big"), np.arange(3, dtype="i4"))
    assert list(ours) == list(arrays)
    for name, array in arrays.items():
        assert_same(ours[name], array)
    part = convert("a.pt", "a.npy", "--select", "fortran", "--slice", "::-3,7:")
    assert_same(np.load(part), cube.T[::-3, 7:])


@pytest.mark.parametrize("form", FORMS[::3])
def test_numpy_arrays_of_other_dtypes_are_refused_by_name(form):
    arrays = {
        "object": np.array([torch.ones(1), None], object),
        "datetime64": np.zeros(2, "M8[s]"),
        "structured": np.zeros(2, "f4,i4"),
        "masked": np.ma.masked_all(2),
    }
    torch.save(arrays, "a.pt", **form)
    lines = tensorwire("inspect", "a.pt", status=1).splitlines()
    assert all(any(line.count(kind) == 2 for line in lines) for kind in arrays)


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
        "storage": torch.ones(2).untyped_storage(),
    }
    torch.save({"call": Call(), **others, "good": torch.ones(2)}, "a.pt", **form)
    lines = tensorwire("inspect", "a.pt", status=1).splitlines()
    assert all(any(f'"{kind}": it is a {kind}' in line for line in lines) for kind in others)
    assert all("--skip-unsupported" in line for line in lines if line.startswith("error"))
    assert_reads("a.pt", {"good": torch.ones(2)}, "--skip-unsupported")
    assert not os.path.exists("made")


def test_other_archives_are_refused_by_name():
    model = torch.nn.Linear(2, 2)
    torch.jit.script(model).save("script")
    torch.export.save(torch.export.export(model, (torch.ones(2),)), "a.pt2")
    with torch.package.PackageExporter("package") as package:
        package.extern("torch.**")
        package.save_pickle("model", "model.pkl", model)
    for name, kind in ("script", "TorchScript"), ("a.pt2", "torch.export"), ("package", "package"):
        Path("renamed.pt").write_bytes(Path(name).read_bytes())
        for path in name, "renamed.pt":
            said = tensorwire("inspect", path, status=1)
            assert kind in said.partition("this is")[2] and "torch.save" in said


def test_a_dtensor_is_refused_by_name():
    torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    try:
        piece = DTensor.from_local(torch.ones(2), init_device_mesh("cpu", (2,)), [Shard(0)])
        torch.save({"a": piece, "b": torch.nn.Parameter(piece), "good": torch.ones(1)}, "a.pt")
    finally:
        torch.distributed.destroy_process_group()
    assert tensorwire("inspect", "a.pt", status=1).count("piece of a DTensor") == 2
    assert_reads("a.pt", {"good": torch.ones(1)}, "--skip-unsupported")


def test_only_members_that_torch_save_never_writes_are_named():
    torch.save({"a": torch.ones(1)}, "a.pt")
    assert tensorwire("convert", "a.pt", "-o", "a.npz") == ""
    with zipfile.ZipFile("a.pt", "a") as archive:
        archive.writestr("a/data/7", b"lost")
    assert '"a/data/7"' in tensorwire("convert", "a.pt", "-o", "a.npz")


@pytest.mark.parametrize("form", [FORMS[0], FORMS[4], "deflated"])
def test_many_views_of_one_storage_have_their_values(form):
    matrix = torch.randn(200, 1500)
    views = {f"c{at}": matrix[:, at] for at in range(0, 1500, 20)}
    views |= {f"r{at}": matrix[at] for at in range(150, 200)} | {"turned": matrix.T[::7]}
    torch.save(views, "a.pt", **({} if form == "deflated" else form))
    if form == "deflated":
        os.rename("a.pt", "old")
        with (
            zipfile.ZipFile("old") as old,
            zipfile.ZipFile("a.pt", "w", zipfile.ZIP_DEFLATED) as new,
        ):
            for name in old.namelist():
                new.writestr(name, old.read(name))
    assert_reads("a.pt", views, "--max-expansion-bytes", "1000000")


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
