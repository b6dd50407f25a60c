"""An object appears whole or not at all."""

import io
import re
import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import safetensors.numpy as st
from conftest import COMMAND, LARGE, MIB, ROOT, SMALL, npy, refusal, tensorwire
from servers import error

WEIGHTS = {f"t{n}": LARGE[n * 1000 : n * 1000 + 1000] for n in range(5)}


def test_parts_go_side_by_side_and_survive_faults(s3, relay, monkeypatch):
    np.save("a.npy", LARGE)
    monkeypatch.setenv("TMPDIR", "/nowhere")
    relay.fault = lambda request: time.sleep(0.3) or {0: 503, 2: 500, 6: 503}.get(request.number)
    tensorwire("convert", "a.npy", "-o", s3 / "a.npy")
    assert np.array_equal(np.load(io.BytesIO(s3["a.npy"])), LARGE)
    assert relay.most_under_way >= 2 and not s3.uploads()


@pytest.mark.parametrize("size", [128, MIB, MIB + 1, 8 * MIB, 8 * MIB + 1])
def test_sizes_at_the_edges_of_a_part(s3, size):
    np.save("a.npy", array := LARGE.view("u1").ravel()[: size - 128])
    tensorwire("convert", "a.npy", "-o", s3 / "a.npy")
    assert len(s3["a.npy"]) == size and s3["a.npy"][128:] == array.tobytes()


def test_a_table_goes_from_bucket_to_bucket(s3):
    s3["a.npy"] = npy(LARGE)
    tensorwire("convert", s3 / "a.npy", "-o", s3 / "a.parquet")
    column = pq.read_table(io.BytesIO(s3["a.parquet"])).column(0).combine_chunks()
    assert np.array_equal(column.to_numpy_ndarray(), LARGE)


@pytest.mark.parametrize("failing", ["partNumber=2", "input"])
def test_a_failure_aborts_the_upload_and_leaves_the_old_object(s3, relay, failing):
    np.save("a.npy", np.concatenate([LARGE.round(), LARGE.round(), LARGE[:1]]))
    s3["a.npy"] = b"old"
    relay.fault = lambda request: 403 if failing in request.target else None
    cast = ["--cast", "f16"] if failing == "input" else []
    refusal("convert", "a.npy", "-o", s3 / "a.npy", *cast)
    assert s3["a.npy"] == b"old" and not s3.uploads()
    # A part that was cut off may reach the relay after the abort.
    assert [request.method for request in relay.requests if request.method != "PUT"][-1] == "DELETE"


def is_commit(request):
    return request.method == "POST" and "uploadId" in request.target


@pytest.mark.parametrize("fault", ["lost", (200, {}, b"\n \n" + error("InternalError"))])
def test_a_commit_survives_a_lost_answer_and_a_passing_error(s3, relay, fault):
    np.save("a.npy", LARGE)
    faults = iter([fault])
    relay.fault = lambda request: next(faults, None) if is_commit(request) else None
    tensorwire("convert", "a.npy", "-o", s3 / "a.npy")
    assert s3["a.npy"].endswith(LARGE.tobytes()) and sum(map(is_commit, relay.requests)) == 2


@pytest.mark.parametrize("status, code", [(200, "InvalidPart"), (404, "NoSuchUpload")])
def test_a_failed_commit_is_not_taken_for_done_by_an_old_object(s3, relay, status, code):
    np.save("a.npy", LARGE)
    tensorwire("convert", "a.npy", "-o", s3 / "a.npy")
    np.save("a.npy", LARGE + 1)
    relay.fault = lambda request: (status, {}, error(code)) if is_commit(request) else None
    assert code in refusal("convert", "a.npy", "-o", s3 / "a.npy")
    assert s3["a.npy"].endswith(LARGE.tobytes()) and not s3.uploads()


@pytest.mark.parametrize("stalled", ["uploads", "partNumber"])
def test_ctrl_c_aborts_the_upload_even_if_it_has_stalled(s3, relay, stalled):
    np.save("a.npy", LARGE)
    s3["a.npy"], has_stalled = b"old", threading.Event()

    def stall(request):
        if stalled in request.target:
            has_stalled.set()
            time.sleep(1 if stalled == "uploads" else 200)

    relay.fault = stall
    with subprocess.Popen([COMMAND, "convert", "a.npy", "-o", s3 / "a.npy"]) as command:
        assert has_stalled.wait(30)
        command.send_signal(signal.SIGINT)
        assert command.wait(30) == -signal.SIGINT
    assert s3["a.npy"] == b"old" and not s3.uploads()


def test_shards_appear_at_the_end_under_a_mark_and_their_index_last(s3, relay):
    st.save_file(WEIGHTS, "m.safetensors")
    convert = ["convert", "m.safetensors", "-o", s3 / "m.safetensors", "--max-shard-size"]
    tensorwire(*convert, "5MB")
    old = s3.names()
    relay.fault = lambda request: 403 if "00003-of-00003" in request.target else None
    refusal(*convert, "9MB")
    assert s3.names() == old and len(old) == 6 and not s3.uploads()

    relay.fault = lambda _: None
    relay.reset()
    tensorwire(*convert, "9MB")
    changes = [one for one in relay.requests if one.method != "GET"]
    ends = [(one.method, one.target.split("?")[0].rsplit(".", 1)[1]) for one in changes[-14:]]
    assert [(method, end.split("-")[0]) for method, end in ends] == [
        ("PUT", "unfinished"),
        ("DELETE", "unfinished"),  # This name is unused, and only tries the right to delete.
        ("PUT", "unfinished"),
        ("DELETE", "json"),
        *[("POST", "safetensors")] * 3,
        *[("DELETE", "safetensors")] * 5,
        ("PUT", "json"),
        ("DELETE", "unfinished"),
    ]
    assert len(s3.names()) == 4
    tensorwire("diff", "m.safetensors", s3.url)


def test_what_cannot_be_an_output_is_refused(s3, web):
    s3["a.npy"] = npy(SMALL)
    assert "only be read" in refusal("convert", s3 / "a.npy", "-o", f"{web.url}/b.npy")
    assert "holds the input" in refusal("convert", s3 / "a.npy", "-o", s3 / "", "--to", "npy")
    assert "folder's inputs" in refusal("convert", s3.url, "-o", s3 / "a.npy")
    assert "NoSuchBucket" in refusal("convert", s3 / "a.npy", "-o", "s3://absent/a.npy")
    assert list(Path().iterdir()) == [] and not web.requests


def test_the_recipe_rounds_a_checkpoint_between_buckets_in_128_mib():
    st.save_file({f"t{n}": LARGE + n for n in range(10)}, "m.safetensors")
    target = "s3://one/gpt/model.safetensors"
    tensorwire("convert", "m.safetensors", "-o", target, "--max-shard-size", "100MB")
    text = (ROOT / "docs" / "recipes.md").read_text()
    [block] = re.findall(
        r"^```sh\n(tensorwire convert s3://one/gpt.*?)^```", text, re.MULTILINE | re.DOTALL
    )
    for line in block.replace("\\\n", "").splitlines():
        with subprocess.Popen([COMMAND, *line.split()[1:]]) as command:
            while command.poll() is None:
                status = Path(f"/proc/{command.pid}/status").read_text()
                assert all(int(kib) < 128 << 10 for kib in re.findall(r"RssAnon:\s+(\d+)", status))
                time.sleep(0.005)
        assert command.returncode == 0
    assert tensorwire("inspect", "s3://two/gpt").count("bf16") == 10
