"""Files, bytes and tables, against safetensors, pyarrow, polars and DuckDB."""

import concurrent.futures
import multiprocessing
import os
import re
import shutil
import subprocess
import threading
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import safetensors.numpy
import tensorwire as tw
from conftest import AS_BYTES, assert_same, noise

ROOT = Path(__file__).resolve().parents[3]
BATCH = np.arange(24, dtype="f4").reshape(4, 2, 3)


@pytest.mark.parametrize("options", [{}, {"map": True}])
def test_safetensors_both_ways(options):
    arrays = {"w": noise("f4", 600, 500).T, "b": noise("i2", 3)}
    tw.save("a.safetensors", arrays, metadata={"format": "pt"})
    theirs = safetensors.numpy.load_file("a.safetensors")
    safetensors.numpy.save_file(theirs, "b.safetensors", {"k": "v"})
    tensors = tw.load("b.safetensors", **options)
    assert (len(tensors), tensors.metadata) == (2, {"k": "v"})
    assert_same(tensors["w"], arrays["w"])
    assert tw.load(Path("b.safetensors"), select=["b"]).names() == ["b"]


def test_a_file_is_opened_lazily_and_written_tensor_by_tensor():
    frame = np.zeros((2, 3))
    with tw.Writer("frames.npz") as writer:
        for number in range(3):
            frame[:] = number
            writer.write({f"frame{number}": frame})
    with tw.open("frames.npz", exclude="*1") as file:
        planned = [tensor[0].cast("u8") for tensor in file]
    assert file.format == "npz" and all(tensor.is_lazy for tensor in planned)
    assert_same(tw.stack(planned), np.uint8([[0] * 3, [2] * 3]))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers_read_one_open_file_at_once():
    array = np.arange(1 << 20, dtype="u4").reshape(-1, 16)
    tw.save("a.npy", array)
    with tw.open("a.npy") as file:
        (tensor,) = file

    def read(first):
        for row in range(first, len(array), 4):
            assert np.asarray(tensor[row])[0] == array[row, 0]

    workers = [multiprocessing.get_context("fork").Process(target=read, args=[n]) for n in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * 4


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_beside_busy_threads_can_use_threads_too():
    array = np.arange(6 << 20, dtype="f4").reshape(-1, 1024)
    tw.save("a.npy", array)

    def convert(name):
        tw.convert("a.npy", name, threads=4, memory="16MiB")
        assert_same(tw.load(name)[0], array)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        beside = pool.submit(convert, "beside.zarr")
        child = multiprocessing.get_context("fork").Process(target=convert, args=["child.zarr"])
        child.start()
        child.join(60)
        beside.result()
    assert child.exitcode == 0


def test_a_failure_leaves_no_file():
    with pytest.raises(KeyError), tw.Writer("a.arrow") as writer:
        writer.write(BATCH)
        raise KeyError
    assert os.listdir() == []


def test_errors_limits_and_notices():
    with pytest.raises(FileNotFoundError):
        tw.load("missing.npy")
    with pytest.raises(tw.Error, match="max_tensor_bytes="):
        tw.decode(tw.encode(BATCH, "npy"), max_tensor_bytes=10)
    with pytest.raises(TypeError, match="selekt"):
        tw.decode(b"", "compact", selekt="x")
    with pytest.warns(tw.Notice, match="names are left out") as caught:
        tw.encode({"x": BATCH}, "compact")
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("ignore::tensorwire.Notice")
@pytest.mark.parametrize("format", sorted(set(AS_BYTES) - {"raw"}))
def test_damage_raises_only_our_error(format):
    matrix = BATCH.reshape(4, 6).astype(AS_BYTES[format])
    data, refused = tw.encode({"x": matrix}, format), 0
    assert_same(tw.decode(data, format)[0], matrix)
    for at in range(len(data)):
        for damaged in [data[:at], data[:at] + b"\xfe" + data[at + 1 :]]:
            try:
                [tensor.numpy() for tensor in tw.decode(damaged, format, max_expansion_bytes=9999)]
            except tw.Error:
                refused += 1
    assert refused > len(data) // 2


def test_other_threads_run_while_one_reads():
    """With the GIL held, the reader would wait for ever for the writer."""
    os.mkfifo("pipe")
    writer = threading.Timer(0.2, Path("pipe").write_bytes, [tw.encode(BATCH, "npy")])
    writer.start()
    assert_same(tw.load("pipe")[0], BATCH)


def test_pyarrow_shares_both_ways():
    tensor = tw.Tensor(BATCH, name="x", dim_names=["N", "H", "W"])
    table = pa.table(tw.to_arrow(tensor))
    theirs = table["x"].chunk(0).to_numpy_ndarray()
    back = tw.from_arrow(table)["x"]
    assert back == tensor
    assert np.shares_memory(theirs, tensor.numpy()) and np.shares_memory(back.numpy(), theirs)
    assert_same(tw.from_arrow(pa.concat_tables([table.slice(3), table]))[0], BATCH[[3, 0, 1, 2, 3]])


def test_polars_and_duckdb_need_no_glue():
    table = tw.to_arrow({"id": np.arange(4), "x": BATCH}, columns="list")
    frame = pl.DataFrame(table)
    assert_same(frame["x"].to_numpy(), BATCH)
    assert_same(tw.from_arrow(frame.filter(pl.col("id") > 1))["x"], BATCH[2:])
    rows = duckdb.sql('select x from "table" where id < 2')
    assert_same(tw.from_arrow(rows)["x"], BATCH[:2])


def test_a_netcdf_variable_is_read_and_saved_as_an_image():
    t = tw.load(ROOT / "samples" / "weather.nc", select="t", dequantize=True)["t"]
    assert_same(t.numpy(), 270 + np.arange(60).reshape(10, 2, 3) / 4)
    tw.save("a.png", pixels := (t.numpy() - 270).astype("u1"))
    assert_same(tw.load("a.png")[0].numpy(), pixels)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
@pytest.mark.parametrize("is_released", [False, True])
def test_the_manual_runs(page, is_released):
    shutil.copytree(ROOT / "samples", "samples")
    text = (ROOT / page).read_text()
    if is_released:
        release = (ROOT / "scripts" / "release").read_text().strip()
        text = subprocess.check_output(["git", "-C", ROOT, "show", f"{release}:{page}"], text=True)
    text = text.split("## Ray Data")[0]
    blocks, names = re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL), {}
    assert blocks
    for block in blocks:
        exec(block, names)
