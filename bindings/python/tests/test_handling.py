"""Checkpoints and tables as their users handle them."""

import io

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorwire as tw
import torch
from conftest import assert_same, noise

MATRIX = noise("f4", 2000, 300)


class Counting(io.BytesIO):
    count = 0

    def read(self, size=-1):
        data = super().read(size)
        self.count += len(data)
        return data


def test_a_model_is_saved_and_loaded_in_a_line_each():
    def made():
        return torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2)).bfloat16()

    model, other = made(), made()
    tw.save("a.safetensors", model.state_dict())
    other.load_state_dict(tw.load("a.safetensors").to_torch())
    assert torch.equal(other[0].weight, model[0].weight)
    tw.save("b.safetensors", dict(model.named_parameters()))
    assert torch.equal(tw.load("b.safetensors").to_torch()["0.bias"], model[0].bias)


def test_tensors_are_a_mapping_whose_errors_help():
    tw.save("a.npz", {"weight": MATRIX, "bias": MATRIX[0]})
    weights = tw.load("a.npz")
    assert list(dict(weights)) == ["weight", "bias"] and "bias" in weights and "x" not in weights
    assert_same(weights.to_numpy()["weight"], MATRIX)
    assert "'bias': f32 [300]" in repr(weights)
    with pytest.raises(KeyError, match="a.npz.*did you mean 'weight'"):
        weights["wieght"]
    with pytest.raises(tw.Error, match="2 tensors are called 'bias'"):
        tw.load(["a.npz", "a.npz"])["bias"]


def test_a_folder_gives_all_its_rows(tmp_path):
    for part in range(3):
        pq.write_table(pa.table({"id": [part, None]}), f"part-{part}.parquet")
    with pytest.raises(tw.Error, match="drop_nulls"):
        tw.load(tmp_path)
    with pytest.warns(tw.Notice, match="3 of 6"):
        assert tw.load(tmp_path, drop_nulls=True)["id"].numpy().tolist() == [0, 1, 2]
    assert tw.load(tmp_path, fill_null=9)["id"].numpy().tolist() == [0, 9, 1, 9, 2, 9]


def test_a_slice_of_a_file_object_reads_only_that():
    source = Counting(tw.encode({"a": MATRIX, "w": MATRIX}, "safetensors"))
    with tw.open(source) as file:
        assert_same(file["w"][1000:1010].numpy(), MATRIX[1000:1010])
    assert source.count < MATRIX.nbytes / 8 and not source.closed


def test_fsspecs_files_are_written_and_read():
    with fsspec.open("memory://a.parquet", "wb") as file:
        tw.save(file, {"e": MATRIX})
    with fsspec.open("memory://a.parquet") as file:
        assert_same(tw.load(file)["e"], MATRIX)


def test_a_file_objects_own_failure_is_raised():
    class Failing(io.BytesIO):
        def read(self, size=-1):
            raise ConnectionResetError("gone")

    with pytest.raises(OSError, match="gone"):
        tw.load(Failing(b"x" * 100), "npy")
    with pytest.raises(tw.Error, match='"rb"'):
        tw.load(io.StringIO("x"))


@pytest.mark.filterwarnings("ignore::tensorwire.Notice")
@pytest.mark.parametrize("path", ["a.npy", "a.safetensors", "a.parquet", "a.arrow"])
def test_rows_are_appended_from_a_reused_buffer(path):
    buffer = np.empty((500, 300), "f4")
    with tw.Writer(path) as writer:
        for start in range(0, 2000, 500):
            buffer[:] = MATRIX[start : start + 500]
            writer.append({"e": buffer})
    assert_same(tw.load(path)[0], MATRIX)


def test_convert_takes_sizes_as_text_and_tells_its_progress(tmp_path):
    tw.save("a.npz", {"h.0": np.ones(300), "h.1": np.ones(300)})
    (tmp_path / "out").mkdir()
    written = []
    options = {"cast": "f32", "only": "h.0", "rename_regex": {r"h\.(\d)": "layer$1"}}
    tw.convert(
        "a.npz", "out/m.safetensors", max_shard_size="3KB", progress=written.append, **options
    )
    assert sum(written) == sum(path.stat().st_size for path in (tmp_path / "out").iterdir())
    assert {name: one.dtype for name, one in tw.load("out").items()} == {
        "layer0": "f32",
        "layer1": "f64",
    }
