"""Run these with scripts/test-remote, which starts MinIO in a network that has only loopback."""

import io
import os
import signal
import subprocess
import uuid
from pathlib import Path

import boto3
import numpy as np
import pytest
from servers import Relay, Web

ROOT = Path(__file__).resolve().parents[2]
COMMAND = ROOT / "target" / "debug" / "tensorwire"
MIB = 1 << 20
SMALL = np.arange(6, dtype="f4").reshape(2, 3)
LARGE = np.random.default_rng(1).random((5000, 1024), "f4")

# A shell starts a background job with Ctrl-C ignored, and the command would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    assert os.environ.get("TENSORWIRE_TEST_BUCKET"), "use scripts/test-remote"
    monkeypatch.chdir(tmp_path)


class Folder:
    """A folder of its own in MinIO, as boto3 sees it."""

    client = None

    def __init__(self):
        Folder.client = Folder.client or boto3.client("s3")
        self.prefix = f"{uuid.uuid4().hex}/"
        self.url = f"s3://one/{self.prefix[:-1]}"

    def __truediv__(self, name):
        return f"{self.url}/{name}"

    def __setitem__(self, name, data):
        self.client.put_object(Bucket="one", Key=self.prefix + name, Body=data)

    def __getitem__(self, name):
        return self.client.get_object(Bucket="one", Key=self.prefix + name)["Body"].read()

    def names(self):
        found = self.client.list_objects_v2(Bucket="one", Prefix=self.prefix).get("Contents", [])
        return [one["Key"].removeprefix(self.prefix) for one in found]

    def uploads(self):
        found = self.client.list_multipart_uploads(Bucket="one").get("Uploads", [])
        return [one for one in found if one["Key"].startswith(self.prefix)]


@pytest.fixture
def s3():
    return Folder()


@pytest.fixture
def relay(s3, monkeypatch):
    """The command reaches MinIO through this, and boto3 doesn't."""
    with Relay(os.environ["AWS_ENDPOINT_URL"]) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        yield server


@pytest.fixture
def web():
    with Web() as server:
        yield server


def tensorwire(*arguments, status=0):
    done = subprocess.run([COMMAND, *arguments], capture_output=True, text=True, timeout=100)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def refusal(*arguments):
    return tensorwire(*arguments, status=1)


def assert_gives(expected, *arguments):
    tensorwire("convert", *arguments, "-o", "result.npy")
    actual = np.load("result.npy")
    assert actual.dtype == expected.dtype and np.array_equal(actual, expected)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()
