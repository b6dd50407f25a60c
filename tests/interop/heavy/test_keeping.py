"""From PyTorch to PyTorch, what nobody asked to change stays."""

import collections
import os
import pickletools
import random
import zipfile
from argparse import Namespace

import numpy as np
import pytest
import torch
from conftest import convert, recipe, tensorwire
from test_pytorch import FORMS, Pair, Split, Tied, bits, network


def assert_equal(ours, theirs):
    """In every type, order and bit."""
    assert type(ours) is type(theirs)
    if isinstance(theirs, torch.Tensor):
        assert (bits(ours), ours.requires_grad) == (bits(theirs), theirs.requires_grad)
    elif isinstance(theirs, dict):
        assert_equal(list(ours.items()), list(theirs.items()))
        assert getattr(ours, "_metadata", None) == getattr(theirs, "_metadata", None)
    elif isinstance(theirs, list | tuple):
        for one, other in zip(ours, theirs, strict=True):
            assert_equal(one, other)
    else:
        assert repr(ours) == repr(theirs)


def converted(value, *options, said="", **form):
    torch.save(value, "a.pt", **form)
    told = tensorwire("convert", "a.pt", "-o", "b.pt", *options)
    assert told.endswith(said) and told.count("warning") == bool(said), told
    return torch.load("b.pt", weights_only=True, mmap=True)


def shares(a, b):
    return a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()


@pytest.mark.parametrize("kind", ["AdamW", "NAdam", "SGD"])
def test_the_recipe_halves_a_checkpoint_from_which_training_resumes(kind):
    def start():
        model = torch.nn.Sequential(Tied(), torch.nn.Dropout(0.1), torch.nn.BatchNorm1d(2))
        optimizer = getattr(torch.optim, kind)(model.parameters(), lr=0.001)
        schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [303])
        return {"model": model, "optimizer": optimizer, "schedule": schedule}

    def train(steps, model, optimizer, schedule):
        for _ in range(steps):
            optimizer.zero_grad()
            loss = (model(torch.randn(8, 2)) - np.random.rand() - random.random()).square().mean()
            loss.backward()
            optimizer.step()
            schedule.step()
        return loss.item()

    torch.manual_seed(1)
    np.random.seed(1)
    random.seed(1)
    first, second = start(), start()
    train(301, **first)
    state = {name: part.state_dict() for name, part in first.items()}
    torch.save(
        state | {"rng": (torch.get_rng_state(), np.random.get_state(), random.getstate())},
        "last.pt",
    )
    expected = train(5, **first)

    recipe("last.pt")
    state = torch.load("half.pt", weights_only=True)
    assert state["model"]["0.scale"].dtype == torch.bfloat16
    for name, part in second.items():
        part.load_state_dict(state[name])
    for restore, rng in zip(
        [torch.set_rng_state, np.random.set_state, random.setstate], state["rng"], strict=True
    ):
        restore(rng)
    assert train(5, **second) == pytest.approx(expected, rel=0.01)
    assert all(own["step"] == 306 for own in second["optimizer"].state.values())
    assert second["schedule"].get_last_lr() == first["schedule"].get_last_lr()


@pytest.mark.parametrize("form", FORMS)
def test_nesting_keys_and_plain_values_stay(form):
    keys = [7, -(2**70), 0.5, b"raw", ("a", (1, 2.5)), None, True, torch.float16, "a.b", "a"]
    numbers = [0, -1, 2**31, 2**64, -(2**200), -0.0, float("nan"), 1 + 2j]
    texts = ["", "hé" * 1000, "\ud800", b"", bytes(range(256)) * 9]
    others = [(), [], {}, {3}, torch.Size([2]), torch.device("cuda:1"), collections.Counter("aab")]
    value = {
        "keys": {key: torch.randn(2) for key in keys},
        "plain": {(): numbers, b"\xff": tuple(texts), "again": numbers, "others": others},
        "state": network().state_dict(),
        "trained": [torch.nn.Parameter(torch.ones(2), flag) for flag in [True, False]],
        "leaf": (torch.ones(2, requires_grad=True), 5),
    }
    assert_equal(converted(value, **form), value)
    assert converted(value["trained"], "--cast", "i8")[0].requires_grad is False


def test_shared_values_stay_shared_and_are_written_once():
    tower, weights = [], {"w": torch.ones(2)}
    for _ in range(60):
        tower = [tower, tower]
    value = {"tower": tower, "a": weights, "b": weights}
    value["itself"] = value
    ours = converted(value, "--only", "b.*", "--cast", "f16", said='"a.w", "b.w"\n')
    assert ours["itself"] is ours and ours["tower"][0] is ours["tower"][1]
    assert (ours["a"]["w"].dtype, ours["b"]["w"].dtype) == (torch.float32, torch.float16)


def test_numpy_becomes_what_weights_only_takes():
    value = {np.int64(3): np.eye(2, dtype="f4"), np.str_("a"): [np.float32(0.5), np.bool_(True)]}
    assert_equal(converted(value, said='tensors: "3"\n'), {3: torch.eye(2), "a": [0.5, True]})


def test_halving_spares_the_scalars_of_a_checkpoint():
    value = {"ema": {"decay": torch.tensor(0.9999)}, "bias": torch.ones(1)}
    halve = "--cast-floats", "bf16", "--round"
    assert_equal(converted(value, *halve), value | {"bias": torch.ones(1).bfloat16()})
    assert converted(value, "--cast-floats", "f64")["ema"]["decay"].dtype == torch.float64
    assert converted(value, "--cast", "bf16", "--round")["ema"]["decay"] == 1


def test_excluding_keeps_the_rest():
    kept = {"model": {"w": torch.ones(1)}, "step": 3}
    value = kept | {"ema": {"w": torch.ones(1)}, "classes": np.array(["a", "b"])}
    ours = converted(value, "--exclude", "ema.*", "--exclude", "classes")
    assert_equal(ours, kept | {"ema": {}})


@pytest.mark.parametrize("form", FORMS[::3])
def test_no_strangers_code_is_carried(form):
    class Call:
        def __reduce__(self):
            return os.mkdir, ("made",)

    one, noted, model = torch.ones(1), torch.ones(1), network()
    noted.extra = torch.zeros(1)
    value = {
        "call": Call(),
        "list": [1, os.system, {2, Pair(1, 2)}],
        "args": Namespace(rate=0.1, mask=one),
        "history": collections.defaultdict(list, loss=[0.5]),
        "keys": {(Call(),): 1, Pair(1, 2): one},
        "model": model,
        "noted": noted,
    }
    names = '"call", "list.1", "list.2", "args", "history", "keys.mkdir(made)", "keys.Pair(1,2)"'
    ours = converted(value, said=f'{names}, "model", "noted"\n', **form)
    expected = {"list": [1, None, {2}], "args": vars(value["args"]), "history": {"loss": [0.5]}}
    expected |= {"keys": {"mkdir(made)": 1, "Pair(1,2)": one}, "model": dict(model.state_dict())}
    assert_equal(ours, expected | {"noted": one, "noted.extra": noted.extra})
    opcodes = pickletools.genops(zipfile.ZipFile("b.pt").read("archive/data.pkl"))
    modules = {name.split()[0].split(".")[0] for op, name, _ in opcodes if op.name == "GLOBAL"}
    assert modules == {"torch", "collections", "__builtin__"} and not os.path.exists("made")
    assert_equal(converted(model, said='"Sequential"\n'), dict(model.state_dict()))


@pytest.mark.parametrize("options", [[], ["--cast", "bf16", "--round"], ["--rename", "o=O"]])
def test_what_overlaps_stays_one_storage_and_the_rest_is_set_apart(options):
    flat, image = torch.randn(1000), torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    matrix = flat[100:124].view(4, 6)
    within = {"turned": matrix.T, "row": matrix[2], "matrix": matrix, "tied": matrix.detach()}
    value = within | {"other": flat[124:130], "image": image, "same": image.detach()}
    ours = {name.lower(): tensor for name, tensor in converted(value, *options).items()}
    assert_equal(ours, {name: one.to(ours["row"].dtype) for name, one in value.items()})
    assert all(shares(ours[name], ours["matrix"]) for name in within)
    assert shares(ours["image"], ours["same"]) and not shares(ours["other"], ours["matrix"])
    assert ours["other"].untyped_storage().nbytes() == ours["other"].nbytes


def test_a_change_to_one_of_tied_names_leaves_the_others():
    square = torch.nn.Parameter(torch.arange(9.0).view(3, 3))
    value = dict.fromkeys("abc", square)
    ours = converted(value, "--except", "b", "--cast", "f16", said='no more: "a", "b"\n')
    assert ours["a"] is ours["c"] and (ours["a"].dtype, ours["b"].dtype) == (
        torch.half,
        torch.float,
    )
    for option, expected in ("--transpose=1,0", square.T), ("--slice=::-1", square.flip(0)):
        ours = converted(value, "--only", "b", option)
        assert ours["b"].equal(expected) and ours["a"].equal(square) and ours["a"] is ours["c"]


def test_selecting_or_renaming_gives_a_flat_dict():
    value = {"model": {"w": torch.ones(2)}, "step": 3}
    for options, name in (["--match", "*"], "model.w"), (["--rename", "model.="], "w"):
        assert list(converted(value, *options, said='"step"\n')) == [name]
    torch.save({"other": [torch.ones(1)]}, "c.pt")
    assert "nesting" in tensorwire("convert", "a.pt", "c.pt", "-o", "b.pt")
    assert list(torch.load("b.pt")) == ["model.w", "other.0"]


def test_a_checkpoint_replaces_itself_only_if_nothing_is_lost():
    value = {"model": {"w": torch.ones(2)}, "step": 3}
    torch.save(value, "a.pt")
    convert("a.pt", "a.pt", "--cast", "f16")
    assert_equal(torch.load("a.pt"), {"model": {"w": torch.ones(2).half()}, "step": 3})
    losses = [
        ({"model": value["model"]}, ["--rename", "model=net"], "nesting"),
        (value | {"split": Split.TEST}, [], '"split"'),
        (value | {"table": np.ones(1)}, [], "numpy arrays"),
    ]
    for kept, options, words in losses:
        torch.save(kept, "a.pt")
        assert words in tensorwire("convert", "a.pt", "-o", "a.pt", *options, status=1)
        assert_equal(torch.load("a.pt", weights_only=False), kept)
