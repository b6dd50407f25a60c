"""Azure, with its emulator behind a relay."""

import os
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy as st
from azure.storage.blob import ContainerClient, generate_container_sas
from conftest import LARGE, SMALL, assert_gives, npy, refusal, tensorwire
from servers import Relay
from test_settings import assert_a_checkpoint_goes_there_and_back

ACCOUNT, KEY, EMULATOR = "madeup", "bWFkZS11cA==", "http://127.0.0.1:10000"
CONNECTION = "AZURE_STORAGE_CONNECTION_STRING"


def with_key(url):
    return f"AccountName={ACCOUNT};AccountKey={KEY};BlobEndpoint={url}/{ACCOUNT}"


@pytest.fixture(scope="module")
def container(tmp_path_factory):
    program = Path(os.environ["NODE_PATH"], ".bin", "azurite-blob")
    flags = ["--silent", "--disableTelemetry", "--skipApiVersionCheck", "--inMemoryPersistence"]
    with subprocess.Popen(
        [program, *flags],
        stdout=subprocess.PIPE,
        text=True,
        cwd=tmp_path_factory.mktemp("azurite"),
        env=os.environ | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"},
    ) as emulator:
        try:
            assert any("listens" in line for line in emulator.stdout)
            container = ContainerClient.from_connection_string(with_key(EMULATOR), "one")
            container.create_container()
            yield container
        finally:
            emulator.kill()


@pytest.fixture(autouse=True)
def azure(container, monkeypatch):
    """The machine's identity, if it is asked for, is the relay too."""
    with Relay(EMULATOR) as relay:
        monkeypatch.setenv(CONNECTION, with_key(relay.url))
        monkeypatch.setenv("IDENTITY_ENDPOINT", relay.url)
        yield relay


def test_a_checkpoint(container):
    assert_a_checkpoint_goes_there_and_back("az://one/folder")
    shard = container.download_blob("folder/m-00001-of-00002.safetensors").readall()
    assert np.array_equal(st.load(shard)["a"], LARGE)


def test_the_portals_sas_has_no_account_name(container, azure, monkeypatch):
    expiry = datetime.now(UTC) + timedelta(hours=1)
    sas = generate_container_sas(ACCOUNT, "one", KEY, permission="rwdl", expiry=expiry)
    text = f"BlobEndpoint={azure.url}/{ACCOUNT}/;SharedAccessSignature={sas}"
    monkeypatch.setenv(CONNECTION, text)
    container.upload_blob("sas/a.npy", npy(SMALL))
    tensorwire("convert", "az://one/sas", "-o", "az://one/sas.npy")
    assert container.download_blob("sas.npy").readall().endswith(SMALL.tobytes())


def test_a_sovereign_clouds_sas_goes_to_that_cloud(bucket, proxied, monkeypatch):
    bucket.files["one/a.npy"] = npy(SMALL)
    text = "DefaultEndpointsProtocol=http;AccountName=a;EndpointSuffix=cloud.test"
    monkeypatch.setenv(CONNECTION, f"{text};SharedAccessSignature=sig=1")
    assert_gives(SMALL, "az://one/a.npy")
    assert [one.target for one in bucket.requests] == ["http://a.blob.cloud.test/one/a.npy?sig=1"]


def test_a_folder_of_a_hierarchical_namespace_needs_no_slash(container, azure):
    """There a folder is an empty blob, with a header that says so."""
    container.upload_blob("tree/a.npy", npy(SMALL))

    def folder(request):
        if request.target.endswith("/tree"):
            headers = {"x-ms-resource-type": "directory"}
            return 416 if "Range" in request.headers else (200, headers, b"")

    azure.fault = folder
    assert_gives(SMALL, "az://one/tree")


def test_hadoops_urls(container):
    container.upload_blob("hadoop.safetensors", st.save({"a": SMALL, "b": SMALL}))
    url = f"abfss://one@{ACCOUNT}.dfs.cloud.test"
    for start in url, "abfs://one":
        assert_gives(SMALL, f"{start}/hadoop.safetensors", "--select", "a")
    assert f"{url}/absent.npy: there is no" in refusal("inspect", f"{url}/absent.npy")


def test_a_commit_whose_answer_is_lost(container, azure):
    np.save("a.npy", LARGE)
    faults = iter(["lost"])
    azure.fault = lambda request: next(faults, None) if "blocklist" in request.target else None
    tensorwire("convert", "a.npy", "-o", "az://one/lost.npy")
    assert container.download_blob("lost.npy").readall().endswith(LARGE.tobytes())
    assert sum("blocklist" in one.target for one in azure.requests) == 2


def test_a_key_with_two_slashes(container):
    container.upload_blob("odd/a.npy", npy(SMALL))
    container.upload_blob("odd//notes.txt", b"text")
    assert_gives(SMALL, "az://one/odd")
