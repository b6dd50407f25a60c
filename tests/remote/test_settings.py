"""Credentials and endpoints, and the other providers. Every address here is one of ours."""

import json
import socket
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy as st
from conftest import LARGE, SMALL, assert_gives, npy, refusal, tensorwire
from servers import error


def test_refusals_say_what_to_check_and_show_no_key(s3, relay, monkeypatch):
    assert "there is no such file" in refusal("inspect", s3 / "a.npy")
    assert "check the bucket's name" in refusal("inspect", "s3://absent/a.npy")
    assert "hush" not in refusal("inspect", "s3://key:hu/sh-hush@one/a.npy")
    relay.reset()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush")
    said = refusal("inspect", s3 / "a.npy")
    assert "check the credentials" in said and "made-up" not in said and "hush" not in said
    assert len(relay.requests) <= 2
    monkeypatch.setenv("AWS_ENDPOINT_URL", "127.0.0.1:9000")
    assert "AWS_ENDPOINT_URL must be a URL" in refusal("inspect", s3 / "a.npy")


@pytest.mark.parametrize("listens", [False, True])
def test_a_dead_endpoint_fails(monkeypatch, listens):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listens:
            dead.listen()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{dead.getsockname()[1]}")
        assert "check the endpoint" in refusal("inspect", "s3://one/a.npy", "--read-timeout", "1")


@pytest.mark.parametrize("mark, line_end", [("", "\n"), ("\ufeff", "\r\n")])
def test_a_profile(s3, no_keys, monkeypatch, mark, line_end):
    def write(variable, *lines):
        Path(variable).write_text(mark + line_end.join(lines), newline="")
        monkeypatch.setenv(variable, variable)

    write(
        "AWS_CONFIG_FILE",
        *["[profile  work] # ours", "s3 =", "  region = wrong", "services = local"],
        *["[services local]", "s3 =", "  endpoint_url = http://127.0.0.1:9000"],
    )
    write(
        "AWS_SHARED_CREDENTIALS_FILE",
        *["[work]", "; a note", "aws_access_key_id=made-up"],
        *["AWS_SECRET_ACCESS_KEY = made-up-secret", "[default]", "aws_access_key_id = other"],
    )
    monkeypatch.setenv("AWS_PROFILE", "absent")
    assert "AWS_PROFILE names" in refusal("inspect", s3 / "a.npy")
    monkeypatch.setenv("AWS_PROFILE", "work")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert_gives(SMALL, s3 / "a.npy")


def test_without_keys_the_machine_is_asked_unless_that_is_turned_off(s3, no_keys, web, monkeypatch):
    assert "--anonymous" in refusal("inspect", s3 / "a.npy") and not web.requests
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    assert "--anonymous" in refusal("inspect", s3 / "a.npy") and web.requests

    keys = {"AccessKeyId": "made-up", "SecretAccessKey": "made-up-secret", "Token": ""}
    role = json.dumps(keys | {"Expiration": "2100-01-01T00:00:00Z"}).encode()
    web.answer = lambda request: (200, {}, role if request.target.endswith("/word") else b"word")
    assert_gives(SMALL, s3 / "a.npy")


def test_anonymous_signs_nothing(s3, relay):
    s3["a.npy"] = npy(SMALL)
    assert "403" in refusal("inspect", s3 / "a.npy", "--anonymous")
    s3.make_public()
    tensorwire("convert", s3 / "a.npy", "-o", s3 / "b.npy", "--anonymous")
    assert s3["b.npy"].endswith(SMALL.tobytes())
    assert not any("Authorization" in request.headers for request in relay.requests)


def test_the_region_that_s3_names_is_taken(s3, relay, monkeypatch):
    s3["a.npy"] = npy(LARGE)
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    moved = (301, {"x-amz-bucket-region": "us-east-1"})
    relay.fault = lambda request: moved if "eu-west" in request.headers["Authorization"] else None
    assert_gives(LARGE, s3 / "a.npy")
    assert sum("eu-west" in request.headers["Authorization"] for request in relay.requests) == 1


def assert_a_checkpoint_goes_there_and_back(folder):
    st.save_file({"a": LARGE, "b": SMALL, "c": SMALL + np.float32(1)}, "m.safetensors")
    for size in "20", "1MB":
        target = f"{folder}/m.safetensors"
        tensorwire("convert", "m.safetensors", "-o", target, "--max-shard-size", size)
        tensorwire("diff", "m.safetensors", folder)
    assert "no such file" in refusal("inspect", f"{folder}/m-00003-of-00003.safetensors")


def test_google_with_minio_for_its_xml_api(s3, monkeypatch):
    s3.make_public()
    monkeypatch.setenv("GOOGLE_BASE_URL", "http://127.0.0.1:9000")
    monkeypatch.setenv("GOOGLE_BEARER_TOKEN", "made-up")
    monkeypatch.setenv("GOOGLE_SKIP_SIGNATURE", "true")
    assert_a_checkpoint_goes_there_and_back(s3.url.replace("s3:", "gs:"))
    assert len(s3.names()) == 3


def test_an_object_that_google_inflates_is_refused_for_that(google):
    google.files["one/a.npy"] = npy(SMALL)
    headers = {"x-goog-stored-content-encoding": "gzip", "Content-Length": None}
    google.fault = lambda request: (200, headers, npy(SMALL)) if "npy" in request.target else None
    for url in "gs://one/a.npy", "gs://one":
        assert "Content-Encoding: gzip" in refusal("inspect", url, "--anonymous")


@pytest.mark.parametrize("host", ["s3.test", None])
def test_virtual_hosts_keep_the_urls_bucket(bucket, proxied, monkeypatch, host):
    monkeypatch.setenv("AWS_VIRTUAL_HOSTED_STYLE_REQUEST", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{host}" if host else bucket.url)
    np.save("a.npy", SMALL)
    tensorwire("convert", "a.npy", "-o", "s3://one/a.npy")
    [put] = [one.target for one in bucket.requests if one.method == "PUT"]
    assert put == ("http://one.s3.test/a.npy" if host else "/one/a.npy")


@pytest.mark.parametrize("name, said", [("minio", "starts with the bucket"), ("One", "capitals")])
def test_a_virtual_host_that_may_be_another_buckets(bucket, proxied, monkeypatch, name, said):
    monkeypatch.setenv("AWS_VIRTUAL_HOSTED_STYLE_REQUEST", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://minio.test")
    np.save("a.npy", SMALL)
    assert said in refusal("convert", "a.npy", "-o", f"s3://{name}/a.npy") and not bucket.requests
    monkeypatch.delenv("AWS_VIRTUAL_HOSTED_STYLE_REQUEST")
    tensorwire("convert", "a.npy", "-o", f"s3://{name}/a.npy")
    [put] = [one.target for one in bucket.requests if one.method == "PUT"]
    assert put == f"http://minio.test/{name}/a.npy"


@pytest.mark.parametrize(
    "code, advice",
    [("ExpiredToken", "log in again"), ("InvalidPart", ""), ("InvalidRegion", "check the region")],
)
def test_only_a_wrong_region_gets_advice_about_regions(s3, relay, code, advice):
    relay.fault = lambda _: (400, {}, error(code))
    said = refusal("inspect", s3 / "a.npy")
    assert code in said and advice in said and ("region" in said) == ("region" in advice)


def test_s3a_is_s3(s3):
    s3["m/a.npy"] = npy(SMALL)
    url = (s3 / "m").replace("s3:", "s3a:")
    assert_gives(SMALL, url)
    assert "folder's inputs" in refusal("convert", url, "-o", s3 / "m/a.npy")
