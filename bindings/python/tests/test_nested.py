"""Saving nested dicts."""

import io
from argparse import Namespace

import numpy as np
import pytest
import tensorwire as tw
import torch


def training():
    model = torch.nn.Sequential(torch.nn.Embedding(3, 2), torch.nn.Linear(2, 3))
    model[1].weight = model[0].weight
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.tensor([1])).sum().backward()
    optimizer.step()
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": 7}, optimizer


def test_a_checkpoint_keeps_its_nesting_values_and_ties():
    state, optimizer = training()
    state["others"] = [np.eye(2, dtype="f4"), tw.Tensor([1, 2]), np.float32(0.5), "note", None]
    tw.save("a.pt", state, cast_floats="bf16", round=True)
    back = torch.load("a.pt", weights_only=True)
    assert (
        list(back) == list(state)
        and back["step"] == 7
        and back["others"][2:] == [0.5, "note", None]
    )
    assert back["others"][0].equal(torch.eye(2).bfloat16()) and back["others"][1].tolist() == [1, 2]
    assert back["model"]._metadata == state["model"]._metadata
    assert back["model"]["0.weight"].equal(state["model"]["0.weight"].bfloat16())
    assert back["model"]["0.weight"].data_ptr() == back["model"]["1.weight"].data_ptr()
    assert back["optimizer"]["param_groups"] == state["optimizer"]["param_groups"]
    assert back["optimizer"]["state"][0]["step"].dtype == torch.float32
    optimizer.load_state_dict(back["optimizer"])


def test_every_way_to_write_keeps_a_step_counter_wide():
    step, half = tw.Tensor(np.float32(301), name="step"), {"cast_floats": "bf16", "round": True}
    tw.save("a.pt", [step], **half)
    with tw.Writer("b.pt", **half) as writer:
        writer.write(step)
    for source in "a.pt", "b.pt", io.BytesIO(tw.encode([step], "pytorch", **half)):
        assert torch.load(source)["step"] == 301


def test_parameters_and_gradients_stay():
    given = [torch.nn.Parameter(torch.ones(1)), torch.ones(1, requires_grad=True), torch.ones(1)]
    tw.save("a.pt", {"all": given})
    for ours, theirs in zip(torch.load("a.pt")["all"], given, strict=True):
        assert (type(ours), ours.requires_grad) == (type(theirs), theirs.requires_grad)


def test_what_a_checkpoint_cannot_hold_is_named():
    out = io.BytesIO()
    with pytest.warns(tw.Notice, match='"args"'):
        tw.save(out, {"args": Namespace(rate=1), "w": np.ones(1)}, "pytorch")
    assert torch.load(io.BytesIO(out.getvalue()))["args"] == {"rate": 1}
    with pytest.raises(tw.Error, match="can't be saved"):
        tw.save("a.pt", {"f": lambda: 0})
    with pytest.raises(tw.Error, match="the same name"):
        tw.save("a.pt", {"a": {"b": np.ones(1)}, "a.b": np.ones(1)})


def test_other_formats_name_each_value_by_its_path():
    state, _ = training()
    with pytest.warns(tw.Notice, match="optimizer.param_groups.0.f"):
        tw.save("a.safetensors", state)
    back = tw.load("a.safetensors").to_torch()
    assert back["model.1.bias"].equal(state["model"]["1.bias"]) and back["step"] == 7
    assert back["optimizer.state.0.exp_avg"].equal(state["optimizer"]["state"][0]["exp_avg"])
    assert back["optimizer.param_groups.0.betas"].tolist() == [0.9, 0.999]
