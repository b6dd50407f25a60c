"""Credentials from programs and from a container's agent. Both are stand-ins of ours."""

import json
import os
import subprocess
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from conftest import COMMAND, LARGE, SMALL, assert_gives, npy, refusal, tensorwire
from servers import Web

KEYS = {"AccessKeyId": "made-up", "SecretAccessKey": "made-up-secret"}
PRINT_KEYS = f"echo '{json.dumps(KEYS | {'Version': 1})}'"


@pytest.fixture
def program(monkeypatch, tmp_path):
    """Makes a program that notes its arguments in `calls`. No other is on the PATH."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def make(name, script):
        Path(name).write_text(f'#!/bin/sh\n(IFS="|"; echo "$*") >> calls\n{script}\n')
        Path(name).chmod(0o755)

    return make


@pytest.fixture
def profile(no_keys, monkeypatch):
    monkeypatch.setenv("AWS_CONFIG_FILE", "config")
    monkeypatch.setenv("AWS_PROFILE", "work")
    return lambda *lines: Path("config").write_text("\n".join(["[profile work]", *lines]))


def calls():
    return Path("calls").read_text().splitlines()


def test_a_credential_process_runs_once_for_all_buckets(s3, profile, program, monkeypatch):
    program("my keys", PRINT_KEYS)
    profile("credential_process = 'my keys' --for \"a b\" $HOME", "aws_access_key_id = other")
    tensorwire("convert", s3 / "a.npy", "-o", f"s3://two/{s3.prefix}a.npy")
    assert calls() == ["--for|a b|$HOME"]

    assert "403" in refusal("inspect", s3 / "a.npy", "--anonymous")
    Path("saved").write_text(
        "[work]\naws_access_key_id=made-up\naws_secret_access_key=made-up-secret"
    )
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", "saved")
    assert_gives(SMALL, s3 / "a.npy")
    assert len(calls()) == 1


@pytest.mark.parametrize("key", ["sso_account_id", "role_arn", "login_session"])
def test_single_sign_on_and_roles_come_from_the_aws_command(s3, profile, program, key):
    profile(f"{key} = 1")
    assert 'profile "work" needs the program "aws"' in refusal("inspect", s3 / "a.npy")
    program("aws", PRINT_KEYS)
    assert_gives(SMALL, s3 / "a.npy")
    assert calls() == ["configure|export-credentials|--format=process|--profile=work"]


@pytest.mark.parametrize(
    "script, said",
    [
        ("echo hush; echo hush >&2; exit 3", "status: 3"),
        ("echo hush", "no credentials"),
        (
            """echo '{"Version": 1, "AccessKeyId": "a\\\\nb", "SecretAccessKey": "hush"}'""",
            "no cred",
        ),
    ],
)
def test_a_failing_program_is_named_without_its_secrets(s3, profile, program, script, said):
    program("keys", script)
    profile("credential_process = keys hush")
    message = refusal("inspect", s3 / "a.npy")
    assert said in message and '"keys"' in message and "hush" not in message and len(calls()) == 1


@pytest.mark.parametrize("line", ["TOKEN=hush keys", '"keys --password hush"'])
def test_what_is_no_programs_name_is_not_repeated(s3, profile, program, line):
    profile(f"credential_process = {line}")
    message = refusal("inspect", s3 / "a.npy")
    assert "can't be run" in message and "hush" not in message


def test_a_program_may_ask_for_a_code_in_a_terminal(s3, profile, program):
    program("keys", f'echo "Code?" >&2; read code; [ "$code" = 123 ] && {PRINT_KEYS}')
    profile("credential_process = keys")
    user, terminal = os.openpty()
    os.write(user, b"123\n")
    command = [COMMAND, "inspect", s3 / "a.npy"]
    subprocess.run(command, stdin=terminal, stderr=terminal, check=True, timeout=100)
    os.close(terminal)
    with open(user, "rb", buffering=0) as screen:
        assert any(b"Code?" in line for line in screen)


def test_a_header_without_its_quotes_is_not_repeated():
    said = tensorwire("diff", "a", "b", "--header", "X-Key:", "hush", status=2)
    assert "hush" not in said


@pytest.mark.parametrize("renewal", ["succeeds", "fails"])
def test_credentials_are_renewed_before_they_expire(s3, relay, profile, program, renewal):
    s3["a.npy"] = npy(LARGE)
    expiry = (datetime.now(UTC) + timedelta(seconds=6)).isoformat()
    first = json.dumps(KEYS | {"Version": 1, "Expiration": expiry})
    later = PRINT_KEYS if renewal == "succeeds" else "exit 1"
    program("keys", f"if [ -e once ]; then {later}; else : > once; echo '{first}'; fi")
    profile("credential_process = keys")
    relay.fault = lambda request: time.sleep(3.1) if request.number == 0 else None
    assert_gives(LARGE[:100], s3 / "a.npy", "--slice", ":100")
    assert len(calls()) >= 2


@pytest.mark.parametrize("token", ["TOKEN", "TOKEN_FILE", None])
def test_a_containers_agent_gets_its_token_and_no_proxy_does(s3, no_keys, web, monkeypatch, token):
    """CloudShell has a token, EKS a file, and ECS neither."""
    web.files["keys"] = json.dumps(
        KEYS | {"Token": "", "Expiration": "2100-01-01T00:00:00Z"}
    ).encode()
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{web.url}/keys")
    Path("hush").write_text("hush")
    if token:
        monkeypatch.setenv(f"AWS_CONTAINER_AUTHORIZATION_{token}", "hush")
    with Web() as proxy:
        use_proxy(monkeypatch, proxy)
        said = tensorwire("inspect", s3 / "a.npy")
    assert "f32" in said and not proxy.requests
    assert [one.headers["Authorization"] for one in web.requests] == [token and "hush"]


def use_proxy(monkeypatch, proxy):
    """For all but MinIO."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://localhost:9000")
    for name, value in {"HTTP_PROXY": proxy.url, "NO_PROXY": "localhost"}.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.lower(), value)


def test_no_login_over_plain_http_goes_through_a_proxy(s3, no_keys, web, monkeypatch):
    Path("token").write_text("hush")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", "token")
    monkeypatch.setenv("AWS_ROLE_ARN", "made-up")
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", web.url)
    with Web() as proxy:
        use_proxy(monkeypatch, proxy)
        assert "request for credentials" in refusal("inspect", s3 / "a.npy")
    assert "hush" in web.requests[0].target and not proxy.requests


@pytest.mark.parametrize("kind", ["external_account", "impersonated_service_account"])
def test_google_federated_and_impersonated(google, program, monkeypatch, kind):
    google.files["one/a.npy"] = npy(SMALL)
    Path("default.json").write_text(json.dumps({"type": kind}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "default.json")
    assert_gives(SMALL, "gs://one/a.npy", "--anonymous")
    assert 'needs the program "gcloud"' in refusal("inspect", "gs://one/a.npy")
    program("gcloud", "echo made-up")
    google.reset()
    tensorwire("convert", "gs://one/a.npy", "-o", "gs://one/b.npy")
    assert {one.headers["Authorization"] for one in google.requests} == {"Bearer made-up"}
    assert calls() == ["auth|application-default|print-access-token"]


@pytest.mark.parametrize("token", ["hush", ""])
def test_an_anonymous_write_to_google_sends_no_token(s3, relay, google, monkeypatch, token):
    s3.make_public()
    monkeypatch.setenv("GOOGLE_BASE_URL", os.environ["AWS_ENDPOINT_URL"])
    monkeypatch.setenv("GOOGLE_BEARER_TOKEN", token)
    for array in SMALL, LARGE:
        Path("a.npy").write_bytes(npy(array))
        tensorwire("convert", "a.npy", "-o", (s3 / "a.npy").replace("s3:", "gs:"), "--anonymous")
        assert s3["a.npy"].endswith(array.tobytes())
    assert not any("Authorization" in one.headers for one in relay.requests) and not google.requests
