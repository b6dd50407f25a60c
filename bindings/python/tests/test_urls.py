"""URLs, with a real MinIO."""

import multiprocessing
import os
import signal
import socket
import threading
from pathlib import Path

import boto3
import numpy as np
import pytest
import tensorwire as tw
from conftest import assert_same, noise

WEIGHTS = {"a": noise("f4", 3000, 1000), "b": noise("i2", 5)}


def test_a_url_goes_wherever_a_path_does(bucket):
    tw.save(f"{bucket}/m/model.safetensors", WEIGHTS, max_shard_size=100)
    assert_same(tw.load(f"{bucket}/m")["a"], WEIGHTS["a"])
    with tw.open(f"{bucket}/m") as file:
        assert_same(file["a"][1000:1010].numpy(), WEIGHTS["a"][1000:1010])
    tw.convert(f"{bucket}/m", f"{bucket}/m.npz")
    assert tw.diff(f"{bucket}/m.npz", WEIGHTS) == [] and os.listdir() == []


def test_refusals_are_pythons_own(bucket):
    with pytest.raises(FileNotFoundError, match="absent.npy"):
        tw.load(f"{bucket}/absent.npy")
    with pytest.raises(PermissionError):
        tw.save(f"{bucket}/a.npy", np.eye(2), anonymous=True)
    with pytest.raises(OSError, match="pathlib"):
        tw.save(Path(bucket, "a.npy"), np.eye(2))


def test_a_signed_url_is_not_shown(bucket):
    tw.save(f"{bucket}/a.npz", WEIGHTS)
    place = {"Bucket": "one", "Key": bucket.split("/")[-1] + "/a.npz"}
    url = boto3.client("s3").generate_presigned_url("get_object", place)
    file = tw.open(url, header={"X-Note": "hush"})
    with pytest.raises(KeyError) as missing:
        file["absent"]
    assert "a.npz" in repr(file) and "Signature" not in repr(file) + str(missing.value)


def test_a_forked_worker_reads_what_its_parent_opened(bucket):
    tw.save(f"{bucket}/a.safetensors", WEIGHTS)
    tensor = tw.open(f"{bucket}/a.safetensors")["a"]
    assert_same(tensor[:500].numpy(), WEIGHTS["a"][:500])
    fork = multiprocessing.get_context("fork")
    worker = fork.Process(target=lambda: assert_same(tensor.numpy(), WEIGHTS["a"]), daemon=True)
    worker.start()
    worker.join(60)
    assert worker.exitcode == 0
    assert_same(tensor.numpy(), WEIGHTS["a"])


def test_ctrl_c_ends_the_wait_for_a_server():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        accepted = []

        def interrupt():
            accepted.append(silent.accept())
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            tw.load(f"http://127.0.0.1:{silent.getsockname()[1]}/a.npy")
        silent.setblocking(False)
        # Without the interruption there would have been a second try.
        with pytest.raises(BlockingIOError):
            silent.accept()
