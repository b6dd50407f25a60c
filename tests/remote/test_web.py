"""HTTP URLs, and their secrets."""

import json
import ssl
import time
from pathlib import Path

import pytest
import safetensors.numpy as st
import trustme
from conftest import LARGE, SMALL, assert_gives, npy, refusal, tensorwire
from servers import Web


def test_a_signed_url_of_a_real_server(s3):
    s3["a.npy"] = npy(LARGE)
    place = {"Bucket": "one", "Key": s3.prefix + "a.npy"}
    assert_gives(LARGE, s3.client.generate_presigned_url("get_object", place))


@pytest.mark.parametrize("lacks", ["has_ranges", "has_tags", "has_ranges has_lengths"])
def test_a_plain_server_is_read_in_one_piece(web, lacks):
    web.files["a.npy"] = npy(LARGE)
    vars(web).update(dict.fromkeys(lacks.split(), False))
    assert_gives(LARGE, f"{web.url}/a.npy")
    assert len(web.requests) <= 2
    assert "--max-input-bytes" in refusal("inspect", f"{web.url}/a.npy", "--max-input-bytes", "1MB")
    if web.has_lengths:
        web.reset()
        web.fault = lambda request: "cut" if request.number < 2 else None
        assert_gives(LARGE, f"{web.url}/a.npy")


def test_a_slow_answer_that_makes_progress_is_waited_for(web):
    web.files["a.npy"], web.fault = npy(SMALL), lambda _: "trickle"
    assert_gives(SMALL, f"{web.url}/a.npy")
    assert len(web.requests) == 1


def test_the_wait_for_a_first_byte_can_be_set(web, s3, relay):
    web.files["a.npy"] = s3["a.npy"] = npy(SMALL)
    web.fault = relay.fault = lambda _: time.sleep(1)
    for url in f"{web.url}/a.npy", s3 / "a.npy":
        assert "--read-timeout" in refusal("inspect", url, "--read-timeout", "0.2")
        assert_gives(SMALL, url, "--read-timeout", "1e12")
    assert "positive" in tensorwire("inspect", url, "--read-timeout", "0", status=2)


def test_an_index_finds_its_shards_beside_it_and_nowhere_else(web):
    def index(shard):
        web.files["d/m.safetensors.index.json"] = json.dumps({"weight_map": {"a": shard}}).encode()
        return f"{web.url}/d/m.safetensors.index.json?token=1"

    web.files["d/a b?#%41.safetensors"] = st.save({"a": SMALL})
    assert_gives(SMALL, index("a b?#%41.safetensors"))
    with Web() as other:
        host = other.url.removeprefix("http://")
        for shard in [f"{other.url}/x", f"//{host}/x", "../x", ".\t./x", "%2e%2e/x", "..\\x"]:
            refusal("inspect", index(shard))
            Path("m.safetensors.index.json").write_bytes(web.files["d/m.safetensors.index.json"])
            refusal("inspect", "m.safetensors.index.json")
        assert not other.requests
    assert all(r.target.startswith("/d/") and r.target.endswith("?token=1") for r in web.requests)


def test_headers_and_passwords_stay_with_their_origin(web):
    with Web() as other:
        other.files["blob"] = npy(LARGE)
        places = {"/a.npy": "/moved", "/moved": f"{other.url}/blob?expires=1"}
        web.fault = lambda request: (302, {"Location": places[request.target]})
        other.fault = lambda request: 403 if request.number == 3 else None
        url = web.url.replace("//", "//me:hush@") + "/a.npy"
        assert_gives(LARGE, url, "--header", "X-Token: hush")
    assert all(r.headers["X-Token"] == "hush" for r in web.requests) and len(web.requests) == 4
    assert all(r.headers["Authorization"] == "Basic bWU6aHVzaA==" for r in web.requests)
    assert not any(
        {"x-token", "authorization"} & set(map(str.lower, r.headers)) for r in other.requests
    )


def test_nothing_shows_a_secret(web):
    web.files |= {"my a.npy": npy(SMALL), "b.npy": npy(SMALL + 1), "bad.npy": b"\x93NUMPY"}
    a, b, bad, absent = (
        web.url.replace("//", "//me:hush@") + f"/{name}.npy?sig=hush.txt"
        for name in ["my%20a", "b", "bad", "absent"]
    )
    said = [
        tensorwire("inspect", a, "--json"),
        tensorwire("convert", a, b, "-o", "both.safetensors"),
        refusal("diff", a, b),
        tensorwire("diff", a, b, a, status=2),
        tensorwire("inspect", a, "--header", "hush", status=2),
        *(refusal("inspect", url) for url in [bad, absent, a.replace("http", "ftp")]),
        refusal("inspect", a, "--header", "A: hush\nhush"),
    ]
    web.fault = lambda _: 403
    said.append(refusal("inspect", a))
    assert not any("hush" in text for text in said), said
    assert sorted(st.load_file("both.safetensors")) == ["b", "my a"]


def test_a_circle_of_redirects_ends(web):
    web.fault = lambda _: (307, {"Location": "/again"})
    assert "redirects" in refusal("inspect", f"{web.url}/a.npy")


def test_tls_checks_the_certificate_and_is_never_left(web, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path("ca.pem")
    secure = Web()
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    secure.files["one/a.npy"], url = npy(SMALL), secure.url.replace("http", "https")
    with secure:
        assert "certificate" in refusal("inspect", f"{url}/one/a.npy")
        monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
        assert_gives(SMALL, f"{url}/one/a.npy")
        secure.fault = lambda _: (302, {"Location": f"{web.url}/a.npy"})
        assert "not HTTPS" in refusal("inspect", f"{url}/one/a.npy") and not web.requests

        monkeypatch.delenv("SSL_CERT_FILE")
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        monkeypatch.setenv("AWS_CA_BUNDLE", "ca.pem")
        secure.fault = lambda _: 403
        assert "403" in refusal("inspect", "s3://one/a.npy")
