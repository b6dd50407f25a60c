"""Arrays in and out: numpy, ml_dtypes and PyTorch, and what is shared."""

import gc
import pickle
import weakref

import ml_dtypes
import numpy as np
import pytest
import tensorwire as tw
import torch
from conftest import assert_same, noise

NARROW = [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu]


@pytest.mark.parametrize("dtype", [*"?bBhHiIlLefdFD", *NARROW])
@pytest.mark.parametrize("copy", [None, False])
def test_any_strides_keep_every_bit(dtype, copy):
    array = noise(dtype, 4, 5, 6)
    views = [array, array.T, array[::-1, 1::2], array[:0], array[1, 2, 3, ...]]
    for view in [*views, np.broadcast_to(array[0, 0], (3, 6))]:
        tensor = tw.Tensor(view, copy=copy)
        assert tensor.shape == view.shape
        assert_same(tensor.numpy(), view)
        assert_same(tw.decode(tw.encode(tensor, "flatbuffer"), "flatbuffer")[0], view)


def test_other_byte_orders_fields_and_buffers():
    array = np.arange(6, dtype="i4").reshape(2, 3)
    assert_same(tw.Tensor(array.astype(">i4")), array)
    records = np.zeros(3, [("a", "u1"), ("b", "f8")])
    assert_same(tw.Tensor(records["b"]), np.zeros(3))
    assert_same(tw.Tensor(memoryview(array)), array)
    assert_same(tw.Tensor(b"ab"), np.uint8([97, 98]))
    assert_same(tw.Tensor(np.array([-8, 7], ml_dtypes.int4)).cast("i8"), np.int8([-8, 7]))


def test_text_bytes_and_media():
    for cells in [[["größe", "a\0"]], [b"\xff", b"a\0"], [tw.Media("png", b"\x89")]]:
        assert tw.decode(tw.encode(tw.Tensor(cells), "json"), "json")[0].numpy().tolist() == cells
    assert tw.Tensor(np.array(["a", "bc"])[::-1]).numpy().tolist() == ["bc", "a"]


def test_writable_memory_is_shared_only_when_asked():
    array = np.zeros((2, 3))
    assert not np.shares_memory(tw.Tensor(array).numpy(), array)
    assert np.shares_memory(tw.Tensor(array.T, copy=False).numpy(), array)
    for unsound in [array[:, ::2], array > 0]:
        assert not np.shares_memory(tw.Tensor(unsound, copy=False).numpy(), unsound)


def test_decoding_shares_bytes_and_gives_read_only_arrays():
    data = tw.encode(np.arange(100.0), "arrow-tensor")
    array = np.asarray(tw.decode(data)[0])
    assert np.shares_memory(array, np.frombuffer(data, "u1"))
    with pytest.raises(ValueError):
        array.setflags(write=True)


def test_an_array_keeps_its_memory_alive_and_no_longer():
    source = np.arange(1000.0)
    array, alive = tw.Tensor(source, copy=False)[::-1].numpy(), weakref.ref(source)
    del source
    gc.collect()
    assert alive() is not None and array[0] == 999
    del array
    assert alive() is None


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float8_e5m2, torch.bool])
def test_pytorch_both_ways(dtype):
    theirs = torch.arange(6).reshape(2, 3).to(dtype).T
    back = torch.from_dlpack(tw.Tensor(theirs).flip(0))
    assert back.dtype == dtype and torch.equal(back.float(), theirs.float().flip(0))


def test_pytorch_gets_a_copy_that_it_may_write_to():
    tensor = tw.Tensor(np.zeros(3))
    torch.from_dlpack(tensor).add_(1)
    assert_same(tensor, np.zeros(3))
    assert np.shares_memory(np.from_dlpack(tensor, copy=False), tensor.numpy())


def test_labels_repr_and_pickling():
    tensor = tw.Tensor(np.eye(2, dtype="f4"), dim_names=["H", None], name="x", metadata={"k": "v"})
    back = pickle.loads(pickle.dumps(tensor))
    assert back == tensor
    assert (back.dtype, back.dim_names, back.name) == ("f32", ["H", None], "x")
    assert back.metadata == {"k": "v"}
    assert repr(back).startswith("Tensor(") and "[2, 2]" in repr(back)


def test_operations_are_numpys():
    array = np.random.default_rng(1).normal(size=(4, 5, 6))
    tensor = tw.Tensor(array, dim_names=["N", "H", "W"])
    assert_same(tensor[1:, ..., ::-2], array[1:, ..., ::-2])
    assert_same(tensor.transpose("W", 0, -2), array.transpose(2, 0, 1))
    assert_same(tensor.without_dim_names().reshape(-1, 3), array.reshape(-1, 3))
    assert_same(tensor.cast(np.float16, "round"), array.astype("f2"))
    assert_same(tw.concat([array, array], -1), np.concatenate([array, array], -1))
    assert_same(tw.stack(list(tensor)), array)
    assert tensor.stats()["std"] == pytest.approx(array.std())
    assert tw.diff(tensor.cast(torch.bfloat16, "round"), tensor, rtol=0.004) == []
    assert "element [0]" in tw.diff(np.zeros(1), np.ones(1))[0]


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda: tw.Tensor([[1], [2, 3]]), "Unsupported"),
        (lambda: tw.Tensor([1, "a"]), "Unsupported"),
        (lambda: tw.Tensor(np.zeros(1, "M8[s]")), "Unsupported"),
        (lambda: tw.Tensor(np.zeros(1, np.longdouble)), "Unsupported"),
        (lambda: tw.Tensor([1], dim_names=["a", "b"]), "InvalidArgument"),
        (lambda: tw.Tensor([0.5]).cast("i8"), "WouldLoseData"),
        (lambda: tw.Tensor([1])[3], "InvalidArgument"),
        (lambda: tw.Tensor([1]).broadcast([1 << 50]).cast("f64"), "LimitExceeded OutOfMemory"),
    ],
)
def test_a_refusal_has_its_kind(call, kind):
    with pytest.raises(tw.Error) as raised:
        call()
    assert pickle.loads(pickle.dumps(raised.value)).kind in kind.split()
