"""Arrays and tables whose values are easy to take wrongly."""

import os
import pickle
import signal
import threading
import time
from collections import deque

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tensorwire as tw
import torch
from conftest import assert_same


def test_pytorchs_pending_negation_and_conjugation_are_applied():
    conjugate = torch.tensor([1 + 2j]).conj()
    assert tw.Tensor(conjugate).numpy().tolist() == [1 - 2j]
    assert tw.Tensor(conjugate.imag, copy=False).numpy().tolist() == [-2]


def refilled():
    buffer = np.zeros(2)
    for value in range(3):
        buffer[:] = value
        yield buffer


@pytest.mark.parametrize("format", ["compact", "npz", "parquet"])
def test_a_generator_may_refill_its_buffer(format):
    tw.save("a", refilled(), format)
    for tensors in [tw.load("a", format), tw.decode(tw.encode(refilled(), format), format)]:
        assert [tensor.numpy()[0] for tensor in tensors] == [0, 1, 2]
    assert tw.stack(refilled()).numpy()[:, 0].tolist() == [0, 1, 2]


def test_an_unpickled_array_is_not_shared():
    array = pickle.loads(pickle.dumps(np.zeros(1000), protocol=4))
    tensor = tw.Tensor(array)
    array[:] = 1
    assert tensor.stats()["max"] == 0


def test_a_structs_nulls_are_refused():
    rows = pa.StructArray.from_arrays([pa.array([1, 2])], ["id"], mask=pa.array([False, True]))
    with pytest.raises(tw.Error, match="null"):
        tw.from_arrow(pa.chunked_array([rows]))
    assert tw.from_arrow(pa.chunked_array([rows[:1]]))["id"].numpy().tolist() == [1]


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_table_is_a_tensor_for_each_column(table):
    tw.save("a.npz", table({"id": [2**60 + 1], "x": [0.5], "text": ["a"]}))
    assert {name: array.tolist() for name, array in np.load("a.npz").items()} == {
        "id": [2**60 + 1],
        "x": [0.5],
        "text": ["a"],
    }


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ([2**60 + 1, 0.5], "round"),
        (deque([2**60 + 1, 0.5]), "round"),
        ([[2**63 + 1], [-1]], "round"),
        ([np.ones(1, ml_dtypes.float8_e4m3fn), np.int8([101])], "round"),
        ([np.ma.array([1, 2], mask=[0, 1])], "mask"),
        (pd.Series([2**60 + 1, None], dtype="Int64"), "null"),
        (pa.chunked_array([[2**60 + 1, None]]), "null"),
        (pl.Series([[1, None]], dtype=pl.Array(pl.Int64, 2)), "null"),
        ([pl.Series([1, None])], "null"),
        ([tw.Tensor([1], dim_names=["N"])], "axis names"),
        (pd.Series([1], index=["a"]), "index"),
    ],
)
def test_numpy_changes_no_value_on_the_way(source, words):
    with pytest.raises(tw.Error, match=words):
        tw.Tensor(source)
    with pytest.raises(tw.Error, match=f"'x'.*{words}"):
        tw.save("a.fbb", {"x": source})


@pytest.mark.parametrize("column", [pd.Series, pl.Series, lambda all: pa.chunked_array([all])])
def test_a_plain_column_is_a_tensor(column):
    for values in [[2**60 + 1], ["a\0"], [0.5]]:
        tensor = tw.Tensor(column(values))
        assert (tensor.name, tensor.numpy().tolist()) == (None, values)


def saved(frame):
    tw.save("a.fbb", frame)
    return {name: array.tolist() for name, array in tw.load("a.fbb").to_numpy().items()}


def test_a_frames_index_is_kept_unless_it_only_counts_the_rows():
    frame = pd.DataFrame({"id": ["a", "b"], "x": [5, 6]})
    assert list(saved(frame)) == list(saved(frame[:0])) == ["id", "x"]
    assert saved(frame.set_index("id")) == {"x": [5, 6], "id": ["a", "b"]}
    assert saved(frame[1:])["index"] == [1]
    assert saved(frame.set_index("id", append=True))["level_0"] == [0, 1]
    with pytest.raises(tw.Error, match="both called 'id'"):
        saved(frame.set_index("id", drop=False))
    with pytest.raises(tw.Error, match="'index'.*astype"):
        saved(frame.set_axis(pd.date_range("2020", periods=2)))
    with pytest.raises(tw.Error, match="index"):
        tw.stack(frame[["x"]][1:])
    frame.attrs["unit"] = "m"
    with pytest.warns(tw.Notice, match="unit"):
        saved(frame)


def test_the_chunks_of_a_frame_are_appended_without_their_index():
    frame = pd.DataFrame({"x": range(5)})
    with tw.Writer("a.npz") as writer:
        for chunk in [frame[:2], frame[2:], frame]:
            writer.append(chunk)
        with pytest.raises(tw.Error, match="reset_index"):
            writer.append(frame[::-1])
    assert tw.load("a.npz").names() == ["x"]


def test_a_files_metadata_is_kept_wherever_its_tensors_are_written():
    tw.save("a.arrow", {"x": [1]}, metadata={"k": "v"})
    assert tw.decode(tw.encode(tw.load("a.arrow"), "parquet")).metadata == {"k": "v"}
    assert pa.table(tw.to_arrow(tw.load("a.arrow"))).schema.metadata == {b"k": b"v"}


def test_diff_reads_paths(tmp_path):
    for name, value in [("a.npy", 1), ("b.npy", 1), ("c.npy", 2)]:
        tw.save(name, np.array([value]))
    assert tw.diff("a.npy", tmp_path / "b.npy") == tw.diff("a.npy", np.array([1])) == []
    assert tw.diff("a.npy", "c.npy") == ["tensor 0: element [0]: 1 and 2"]


def test_a_used_file_is_not_saved_over_itself():
    tw.save("a.npz", {"w": np.ones(2)})
    file = tw.open("a.npz")
    tensors = (tensor for tensor in file)
    assert len(list(tensors)) == 1
    for used in [file, tensors]:
        with pytest.raises(tw.Error):
            tw.save("a.npz", used)
    assert len(tw.load("a.npz")) == 1


def test_an_open_checkpoint_is_not_flattened_onto_itself():
    torch.save({"w": torch.ones(2), "step": 7}, "c.pt")
    with pytest.warns(tw.Notice), pytest.raises(tw.Error, match="own input"):
        tw.save("c.pt", tw.open("c.pt"))
    assert torch.load("c.pt")["step"] == 7


def test_a_reversed_view_reaches_pytorch_only_as_a_copy():
    view = tw.Tensor(np.arange(3))[::-1]
    with pytest.raises(BufferError):
        torch.from_dlpack(view, copy=False)
    assert torch.from_dlpack(view).tolist() == view.numpy().tolist() == [2, 1, 0]


def test_ctrl_c_stops_work_that_would_take_hours():
    endless = tw.Tensor(np.zeros(1 << 20, "u1")).lazy().broadcast([4000, 1 << 20])
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        tw.save("a.json", [endless] * 1000)
        time.sleep(1)
    assert os.listdir() == []


def test_convert_has_the_commands_options():
    tw.save("a.npz", {"a=b": np.full((2, 3), 0.1)})
    changes = {"rename": {"a=": "x"}, "transpose": [1, 0], "cast": "f32", "round": True}
    tw.convert("a.npz", "m.safetensors", max_shard_size="5GB", **changes)
    assert_same(tw.load("m.safetensors")["xb"], np.full((3, 2), 0.1, "f4"))
    with pytest.raises(tw.Error, match="pass round=True"):
        tw.convert("a.npz", "b.npz", cast="f32")
    with pytest.raises(TypeError, match="compression"):
        tw.load("a.npz", compression="zstd")
