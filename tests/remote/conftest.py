"""Run these with scripts/test-remote, which starts MinIO in a network that has only loopback."""

import io
import json
import os
import signal
import subprocess
import uuid
from pathlib import Path

import boto3
import numpy as np
import pytest
from servers import Bucket, Relay, Web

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

    def make_public(self):
        statement = {"Effect": "Allow", "Principal": "*", "Action": "s3:*"}
        resources = {"Resource": ["arn:aws:s3:::one", f"arn:aws:s3:::one/{self.prefix}*"]}
        policy = {"Version": "2012-10-17", "Statement": [statement | resources]}
        self.client.put_bucket_policy(Bucket="one", Policy=json.dumps(policy))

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


@pytest.fixture
def bucket():
    with Bucket() as server:
        yield server


@pytest.fixture
def proxied(bucket, monkeypatch):
    """The bucket stands as the proxy, and so answers for any made-up host."""
    for name in "HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy":
        monkeypatch.setenv(name, bucket.url)


@pytest.fixture
def google(bucket, monkeypatch, tmp_path):
    """It stands for the machine's metadata too."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
    monkeypatch.setenv("GOOGLE_BASE_URL", bucket.url)
    for name in "GCE_METADATA_HOST", "GCE_METADATA_IP":
        monkeypatch.setenv(name, bucket.url.removeprefix("http://"))
    return bucket


@pytest.fixture
def no_keys(s3, web, monkeypatch):
    """The machine's metadata, if it is asked for, is a server of ours."""
    s3["a.npy"] = npy(SMALL)
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", web.url)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")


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
