"""What torch.distributed.checkpoint saves, read as whole tensors."""

import itertools
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.fs
import pytest
import torch
import torch.distributed.checkpoint as dcp
from conftest import assert_same, convert, recipe, tensorwire
from safetensors.numpy import save_file
from safetensors.torch import load_file
from test_keeping import assert_equal
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, script = tmp_path_factory.mktemp("ranks"), Path(__file__).with_name("two_ranks.py")
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    ranks = [subprocess.Popen([sys.executable, script, n], cwd=folder, env=env) for n in "01"]
    try:
        assert [rank.wait(120) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return folder


def test_the_recipe_makes_safetensors_of_what_two_ranks_saved(saved):
    shutil.copytree(saved / "step-7", "step-7")
    recipe("step-7")
    whole = torch.load(saved / "whole.pt")
    assert_equal(dict(sorted(load_file("model.safetensors").items())), dict(sorted(whole.items())))
    dcp_to_torch_save("step-7", "theirs.pt")
    assert_equal(torch.load("step-7.pt", weights_only=True), torch.load("theirs.pt"))


@pytest.mark.parametrize("folder", ["cubes", "hub"])
def test_pieces_along_any_axis_and_any_view_of_them(saved, folder):
    cubes = torch.load(saved / "cubes.pt")
    for threads in "12":
        tensorwire("diff", saved / folder, saved / "cubes.pt", "--threads", threads)
    views = {
        "--slice=2:6,100:200:7,190:210": lambda cube: cube[2:6, 100:200:7, 190:210],
        "--slice=5,:,-1": lambda cube: cube[5, :, -1],
        "--slice=::-3,150:152": lambda cube: cube[::-3, 150:152],
        "--slice=:,3:3": lambda cube: cube[:, 3:3],
        "--transpose=2,0,1": lambda cube: cube.transpose(2, 0, 1),
        "--reshape=-1,13": lambda cube: cube.reshape(-1, 13),
    }
    for option, view in views.items():
        ours = np.load(convert(saved / folder, "a.npz", option))
        for name, cube in cubes.items():
            assert_same(ours[name], view(cube.numpy()))


@pytest.mark.parametrize("folder", ["cubes", "hub"])
def test_in_a_bucket(saved, folder):
    store = pyarrow.fs.S3FileSystem(
        access_key=os.environ["AWS_ACCESS_KEY_ID"],
        secret_key=os.environ["AWS_SECRET_ACCESS_KEY"],
        endpoint_override=os.environ["AWS_ENDPOINT_URL"],
        region=os.environ["AWS_REGION"],
    )
    for file in (saved / folder).iterdir():
        with store.open_output_stream(f"one/ranks/{folder}/{file.name}") as out:
            out.write(file.read_bytes())
    tensorwire("diff", f"s3://one/ranks/{folder}", saved / "cubes.pt")


def test_a_slice_reads_only_the_pieces_that_it_needs(saved):
    second = shutil.copytree(saved / "cubes", Path("d")) / "__1_0.distcp"
    damaged = np.fromfile(second, "u1")
    damaged[100_000::1_000_000] ^= 1
    damaged.tofile(second)
    cubes = torch.load(saved / "cubes.pt")
    ours = np.load(convert("d", "a.npz", "--slice", ":4,:151,:202"))
    assert all(np.array_equal(ours[name], cube[:4, :151, :202]) for name, cube in cubes.items())
    for name, cut in itertools.product(cubes, ["...", "-1,-1,-1", "::-1"]):
        options = "--select", name, f"--slice={cut}"
        assert "checksum" in tensorwire("convert", "d", "-o", "b.npy", *options, status=1)


def test_a_checkpoint_is_whole_or_an_error(saved):
    def edited(change):
        metadata = pickle.loads((saved / "cubes/.metadata").read_bytes())
        change(metadata.state_dict_metadata["by1"].chunks)
        Path("d/.metadata").write_bytes(pickle.dumps(metadata))
        return tensorwire("convert", "d", "-o", "a.npz", status=1)

    shutil.copytree(saved / "cubes", "d")
    assert "name one of those" in tensorwire("inspect", ".", status=1)
    assert "name its folder" in tensorwire("inspect", "d/__0_0.distcp", status=1)
    shutil.copy("d/__1_0.distcp", "d/__2_0.distcp")
    assert 'passed over: "__2_0.distcp"' in tensorwire("inspect", "d")
    assert "gap at [0, 151, 0]" in edited(list.pop)
    assert "too short" in edited(lambda chunks: setattr(chunks[0], "sizes", (7, 301, 403)))
    os.truncate("d/__1_0.distcp", 1000)
    assert "__1_0.distcp" in edited(len)
    os.remove("d/__1_0.distcp")
    assert "__1_0.distcp" in edited(len)
    os.remove("d/.metadata")
    assert "no .metadata" in tensorwire("inspect", "d", status=1)


def test_values_of_any_kind_keep_their_places():
    state = {
        "turned": torch.randn(300, 1000).T,
        "empty": torch.ones(0, 2),
        "layers": [{"w": torch.ones(2, dtype=torch.bfloat16)}, 3, [torch.tensor(True)]],
        "rng": (torch.arange(3), "seed", None),
        "none": None,
    }
    dcp.save(state, checkpoint_id="d", no_dist=True)
    assert tensorwire("convert", "d", "-o", "a.pt") == ""
    assert_equal(torch.load("a.pt", weights_only=True), state)
    said = tensorwire("convert", "d", "-o", "a.safetensors")
    assert said.endswith('left out: "layers.1", "rng.1", "rng.2", "none"\n')
    assert load_file("a.safetensors")["rng.0"].equal(torch.arange(3))


def test_integer_keys_come_back_or_are_refused():
    model = torch.nn.Linear(2, 2)
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [5])
    model(torch.ones(2)).sum().backward()
    optimizer.step()
    state = {"optimizer": optimizer.state_dict(), "schedule": schedule.state_dict()}
    dcp.save(state, checkpoint_id="d", no_dist=True)
    ours = torch.load(convert("d", "a.pt"))
    assert_equal(ours["optimizer"], state["optimizer"])
    assert ours["schedule"] == state["schedule"]
    dcp.save({"state": {7: torch.ones(1)}}, checkpoint_id="e", no_dist=True)
    assert 'key 7 in "state.7"' in tensorwire("convert", "e", "-o", "a.pt", status=1)
    assert list(torch.load(convert("e", "a.pt", "--match", "*"))) == ["state.7"]


def test_the_metadata_may_take_the_memory_that_its_bytes_justify():
    dcp.save({f"w{n}": torch.ones(1) for n in range(100)}, checkpoint_id="d", no_dist=True)
    size = os.path.getsize("d/.metadata")
    assert "w99" in tensorwire("inspect", "d", "--max-header-bytes", str(8 * size))
    assert "limit" in tensorwire("inspect", "d", "--max-header-bytes", str(size - 1), status=1)


def test_the_metadata_of_an_overwritten_save_is_refused():
    dcp.save({"w": torch.ones(2)}, checkpoint_id="d", no_dist=True)
    shutil.copy("d/.metadata", "d/.metadata.tmp")
    assert "a later save" in tensorwire("inspect", "d", status=1)


def save_ranks(*pieces):
    shutil.rmtree("d", ignore_errors=True)
    os.mkdir("d")
    for rank, (start, piece) in enumerate(pieces, 1):
        info = {"DCP_SHARDING_INFO": json.dumps({"w": {"saved_offsets": start}})}
        name = f"d/shard-{rank:05}-model-00001-of-00001.safetensors"
        save_file({"w": np.ascontiguousarray(piece)}, name, info)


def test_the_pieces_of_safetensors_must_fit_and_agree():
    w = np.arange(30, dtype="i2").reshape(5, 6)
    pieces = [([0, 0], w[:2]), ([2, 0], w[2:, :1]), ([2, 1], w[2:4, 1:]), ([4, 1], w[4:, 1:])]
    save_ranks(*pieces, pieces[2])
    assert "it is taken to be 5" in tensorwire("convert", "d", "-o", "a.npy")
    assert_same(np.load("a.npy"), w)
    second = "d/shard-00002-model-00001-of-00001.safetensors"
    assert "name the folder" in tensorwire("inspect", second, status=1)
    faults = {
        "gap at [2, 1]": pieces[:2] + pieces[3:],
        "overlap at [1, 1]": [*pieces, ([1, 1], w[1:2, 1:2])],
        "other values": [*pieces, ([2, 1], w[2:4, 1:] + 1)],
        "not i16": [*pieces[:3], ([4, 1], w[4:, 1:].astype("u2"))],
    }
    for words, wrong in faults.items():
        save_ranks(*wrong)
        assert words in tensorwire("convert", "d", "-o", "a.npy", status=1)


def test_each_rank_must_have_each_numbered_file():
    os.mkdir("d")
    for rank, part in itertools.product([1, 2], [1, 2]):
        info = {"DCP_SHARDING_INFO": json.dumps({f"w{part}": {"saved_offsets": [rank - 1]}})}
        name = f"shard-{rank:05}-model-{part:05}-of-00002.safetensors"
        save_file({f"w{part}": np.ones(1)}, f"d/{name}", info)
    assert np.load(convert("d", "a.npz"))["w2"].shape == (2,)
    os.remove(f"d/{name}")
    assert f'"{name}" is missing' in tensorwire("inspect", "d", status=1)


def test_safetensors_of_one_process_have_an_index():
    state = {"a": torch.randn(2, 3), "b": torch.tensor(1.0)}
    dcp.save(state, storage_writer=dcp.HuggingFaceStorageWriter("d"), no_dist=True)
    assert_equal(load_file(convert("d", "a.safetensors")), state)
    index = Path("d/model.safetensors.index.json")
    index.write_text(index.read_text().replace("28", "56"))
    assert "save_distributed=True" in tensorwire("inspect", "d", status=1)
