"""An input of several objects is one version, and an output of several never reads as a mix."""

import json
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy as st
from conftest import COMMAND, SMALL, assert_gives, npy, refusal, tensorwire
from servers import error

OUTPUTS = [("m/m.safetensors", "m", "--max-shard-size=8"), ("a.zarr", "a.zarr", "--chunks=1")]


def save_versions():
    for value in 1, 2, 3:
        st.save_file({name: np.full(2, value, "f4") for name in "abc"}, f"{value}.safetensors")


def version_of(url):
    """The value of all its elements, or None if it is refused."""
    if subprocess.run([COMMAND, "convert", url, "-o", "read.npz"], capture_output=True).returncode:
        return None
    with np.load("read.npz") as arrays:
        [value] = set(np.concatenate([arrays[name] for name in "abc"]))
    return value


def put_array(s3, chunks):
    """A Zarr array of ones, with a chunk for each element."""
    array = {"zarr_format": 2, "shape": [chunks], "chunks": [1], "dtype": "|u1", "order": "C"}
    s3["a.zarr/.zarray"] = json.dumps(array | {"fill_value": 0})
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda at: s3.__setitem__(f"a.zarr/{at}", b"\1"), range(chunks)))


@pytest.mark.parametrize(("output", "input", "option"), OUTPUTS)
def test_a_commit_that_stops_halfway_is_refused_and_then_mended(s3, relay, output, input, option):
    save_versions()
    tensorwire("convert", "1.safetensors", "-o", s3 / output, option)
    last = ("00003-of", "/c/c/1")
    relay.fault = lambda one: (
        403 if one.method == "PUT" and any(map(one.target.count, last)) else None
    )
    refusal("convert", "2.safetensors", "-o", s3 / output, option)
    relay.fault = lambda _: None
    assert "write it again" in refusal("inspect", s3 / input)
    tensorwire("convert", "2.safetensors", "-o", s3 / output, option)
    assert version_of(s3 / input) == 2 and not any("unfinished" in name for name in s3.names())


@pytest.mark.parametrize(("output", "input", "option"), OUTPUTS)
def test_two_writers_leave_one_version_or_none(s3, relay, output, input, option):
    save_versions()
    tensorwire("convert", "1.safetensors", "-o", s3 / output, option)
    delays = np.random.default_rng(3).random(1000) / 20
    relay.fault = lambda request: time.sleep(delays[request.number])
    calls = [[COMMAND, "convert", f"{n}.safetensors", "-o", s3 / output, option] for n in (2, 3)]
    statuses = [writer.wait(60) for writer in [subprocess.Popen(call) for call in calls]]
    assert version_of(s3 / input) in ([2, 3] if statuses == [0, 0] else [2, 3, None])


def test_a_writer_who_may_not_remove_can_write_new_shards(s3, relay):
    save_versions()
    relay.fault = lambda request: 403 if request.method == "DELETE" else None
    tensorwire("convert", "1.safetensors", "-o", s3 / "m.safetensors", "--max-shard-size=8")
    assert version_of(s3.url) == 1


@pytest.mark.parametrize("status", [400, 403])
def test_a_failed_listing_is_no_reason_to_trust_consolidated_metadata(s3, relay, status):
    save_versions()
    tensorwire("convert", "1.safetensors", "-o", s3 / "a.zarr")
    relay.fault = lambda request: status if "list-type" in request.target else None
    assert str(status) in refusal("inspect", s3 / "a.zarr")


@pytest.mark.parametrize("chunks", [3, 1001])
def test_a_chunk_that_is_written_during_a_read_is_an_error(s3, relay, chunks):
    put_array(s3, chunks)
    assert_gives(np.ones(chunks, "u1"), s3 / "a.zarr")

    is_written = threading.Event()

    def meanwhile(request):
        if request.target.endswith("/0"):
            # The server's clock has only whole seconds.
            time.sleep(2.5 if chunks > 1000 else 0)
            s3[f"a.zarr/{chunks - 1}"] = b"\2"
            is_written.set()
        elif request.target[-1].isdigit() and "?" not in request.target:
            is_written.wait(30)

    relay.fault = meanwhile
    assert "changed" in refusal("convert", s3 / "a.zarr", "-o", "a.npy")


def test_a_login_that_is_not_found_is_no_absent_object(s3, web, monkeypatch):
    Path("token").write_text("made-up")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{web.url}/credentials")
    monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "token")
    assert "404 Not Found to the request for credentials" in refusal("inspect", s3 / "a.npy")


def test_a_redirect_to_a_missing_login_page_is_no_absent_chunk(web):
    array = {"zarr_format": 2, "shape": [2], "chunks": [1], "dtype": "|u1", "order": "C"}
    web.files = {"a.zarr/.zarray": json.dumps(array).encode(), "a.zarr/0": b"\1"}
    assert_gives(np.array([1, 0], "u1"), f"{web.url}/a.zarr?token=hush")
    assert all(request.target.endswith("?token=hush") for request in web.requests)
    web.fault = lambda one: (302, {"Location": "/login"}) if one.target == "/a.zarr/1" else None
    assert "redirects" in refusal("convert", f"{web.url}/a.zarr", "-o", "a.npy")


def test_a_web_servers_403_is_an_absent_chunk_only_if_that_is_asked_for(web):
    array = {"zarr_format": 2, "shape": [2], "chunks": [1], "dtype": "|u1", "order": "C"}
    web.files = {"a.zarr/.zarray": json.dumps(array).encode(), "a.zarr/0": b"\1"}
    convert = "convert", f"{web.url}/a.zarr", "-o", "a.npy"
    denied = 403, {}, error("AccessDenied", "Access Denied")
    web.fault = lambda one: None if one.target[1:] in web.files else denied
    said = refusal(*convert, "--absent-status", "403")
    assert ".zattrs" in said and "may scale" in said
    web.files["a.zarr/.zattrs"] = b"{}"
    assert "--absent-status 403" in refusal(*convert)
    assert_gives(np.array([1, 0], "u1"), convert[1], "--absent-status", "403")
    assert "403 or 404" in tensorwire(*convert, "--absent-status", "500", status=2)
    for answer in [
        (403, {}, error("ExpiredToken")),
        (403, {}, error("InvalidAccessKeyId")),
        (403, {}, error("AccessDenied", "Request has expired")),
        (403, {}, b'{"error": "Invalid token"}'),
        (403, {"WWW-Authenticate": "Bearer"}, b""),
        (302, {"Location": "/login"}),
    ]:
        faults = {"/a.zarr/1": answer, "/login": denied}
        web.fault = lambda one, faults=faults: faults.get(one.target)
        assert "403" in refusal(*convert, "--absent-status", "403")

    # A signature that expires after the opening must not turn all chunks into the fill value.
    web.reset()
    web.fault = lambda _: denied if any(one.target[-1].isdigit() for one in web.requests) else None
    refusal(*convert, "--absent-status", "403")


@pytest.mark.parametrize(
    "name, old, new",
    [
        ("a.zarr", [], []),
        ("m/model.safetensors", ["--max-shard-size", "30"], ["--max-shard-size", "30"]),
        ("m/model.safetensors", [], ["--max-shard-size", "30"]),
    ],
)
def test_without_the_right_to_delete_the_old_output_stays(s3, relay, name, old, new):
    np.savez("old.npz", a=SMALL, b=SMALL)
    np.savez("new.npz", a=SMALL + 1, b=SMALL + 1)
    tensorwire("convert", "old.npz", "-o", s3 / name, *old)
    relay.fault = lambda one: 403 if one.method == "DELETE" or "?delete" in one.target else None
    assert "right to delete" in refusal("convert", "new.npz", "-o", s3 / name, *new)
    tensorwire("diff", "old.npz", s3 / name.split("/")[0])


def test_a_buckets_403_is_never_an_absent_chunk(s3, relay):
    put_array(s3, 2)
    relay.fault = lambda request: 403 if request.target.endswith("/1") else None
    assert "403" in refusal("convert", s3 / "a.zarr", "-o", "a.npy", "--absent-status", "403")


def test_an_odd_key_fails_only_if_it_is_needed(bucket, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", bucket.url)
    np.save("a.npy", SMALL)
    tensorwire("convert", "a.npy", "-o", "a.parquet")
    part = Path("a.parquet").read_bytes()
    array = {"zarr_format": 2, "shape": [1], "chunks": [1], "dtype": "|u1", "order": "C"}
    files = {"m/a.npy": npy(SMALL), "m//notes.txt": b"a", "m/./b.txt": b"b", "m/\1.txt": b"c"}
    files |= {"z/.zarray": json.dumps(array).encode(), "z/0": b"\1", "z/logs//a": b"a"}
    files |= {"t/a.parquet": part, "t//b.parquet": part}
    bucket.files = {f"one/{key}": data for key, data in files.items()}
    assert_gives(SMALL, "s3://one/m")
    assert_gives(np.ones(1, "u1"), "s3://one/z")
    said = refusal("convert", "s3://one/t", "-o", "t.npy")
    assert "s3://one/t//b.parquet" in said and "two slashes" in said
