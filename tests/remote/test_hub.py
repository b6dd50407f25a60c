"""hf:// against a stand-in for the hub, with its redirects, pages and refusals."""

import json
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
import pytest
from conftest import LARGE, SMALL, tensorwire
from safetensors.numpy import load_file, save
from servers import Server, Web

OLD, NEW = "a" * 40, "b" * 40


class Hub(Server):
    """One model and one dataset of the same files, which another origin serves."""

    def __init__(self, storage):
        super().__init__()
        self.storage, self.revisions = storage, {"main": OLD, "refs/pr/1": NEW}

    def put(self, commit, files):
        self.storage.files |= {f"{commit}/{path}": data for path, data in files.items()}

    def answer(self, request):
        url = urlsplit(request.target)
        parts = [unquote(part) for part in url.path.split("/")[1:]]
        while parts[0] in ["api", "models", "datasets"]:
            parts.pop(0)
        _, name, call, revision, *path = parts
        commit = revision if revision in [OLD, NEW] else self.revisions.get(revision)
        key, has_token = "/".join([commit or "", *path]), "Authorization" in request.headers
        if name == "missing":
            return (404, {"X-Error-Code": "RepoNotFound"}, b"") if has_token else (401, {}, b"")
        if name == "gated" and call == "resolve":
            return 403 if has_token else 401, {"X-Error-Code": "GatedRepo"}, b""
        if not commit:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if call == "revision":
            return 200, {}, json.dumps({"sha": commit}).encode()
        if call == "resolve" and key in self.storage.files:
            return 302, {"Location": f"{self.storage.url}/{key}"}, b""
        below = [own[len(key) + 1 :] for own in self.storage.files if own.startswith(key + "/")]
        if call == "resolve" or not below:
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        names, at = sorted({own.split("/")[0] for own in below}), parse_qs(url.query).get("at", [0])
        name, at = names[int(at[0])], int(at[0]) + 1
        data = self.storage.files.get(f"{key}/{name}")
        entry = {"type": "file" if data else "directory", "size": len(data or b"")}
        link = f'<{self.storage.url}{url.path}?at={at}>; rel="next"' if at < len(names) else None
        return 200, {"Link": link}, json.dumps([entry | {"path": "/".join([*path, name])}]).encode()


def checkpoint(**arrays):
    places = {name: f"model-0000{n}-of-00002.safetensors" for n, name in enumerate(arrays, 1)}
    files = {file: save({name: arrays[name]}) for name, file in places.items()}
    return files | {"model.safetensors.index.json": json.dumps({"weight_map": places}).encode()}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with Web() as storage, Hub(storage) as server:
        for name in ["HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_OFFLINE"]:
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HF_ENDPOINT", server.url + "/")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        server.put(OLD, checkpoint(a=SMALL, b=LARGE) | {"config.json": b"{}"})
        server.put(
            NEW, checkpoint(a=SMALL + 1, b=SMALL) | {"x y/a.safetensors": save({"c": SMALL})}
        )
        yield server


def read(url, *options):
    tensorwire("convert", url, "-o", "out.safetensors", *options)
    return load_file("out.safetensors")


def test_a_model_is_of_one_commit_and_only_what_is_selected_is_fetched(hub):
    hub.storage.has_tags = False
    hub.fault = lambda request: hub.revisions.update(main=NEW) if request.number else None
    assert np.array_equal(read("hf://org/name", "--select", "a")["a"], SMALL)
    assert hub.storage.sent < LARGE.nbytes / 50
    assert np.array_equal(read("hf://org/name")["a"], SMALL + 1)


def test_revisions_datasets_and_folders(hub):
    for revision in ["refs/pr/1", "refs%2Fpr%2F1", NEW]:
        assert list(read(f"hf://org/name@{revision}/x y")) == ["c"]
    assert list(read("hf://datasets/org/name@refs/pr/1/x y/a.safetensors")) == ["c"]
    assert hub.requests[-1].target.startswith("/datasets/org/name/resolve/")


def test_the_token_goes_only_to_the_hub(hub, monkeypatch):
    def tokens(*options):
        hub.reset()
        read("hf://org/name", "--select", "a", *options)
        return {request.headers["Authorization"] for request in hub.requests}

    assert tokens() == {None}
    Path("token").write_bytes(b"saved\r\n")
    assert tokens() == {"Bearer saved"}
    monkeypatch.setenv("HF_TOKEN", "made-up")
    assert (tokens(), tokens("--anonymous")) == ({"Bearer made-up"}, {None})
    assert {request.headers["Authorization"] for request in hub.storage.requests} == {None}


@pytest.mark.parametrize("token", ["", "made-up"])
def test_a_refusal_says_its_cause(hub, monkeypatch, token):
    monkeypatch.setenv("HF_TOKEN", token)
    for url, words in {
        "org/gated": "it is gated",
        "org/gated/model.safetensors.index.json": "it is gated",
        "org/missing": "no such repository",
        f"org/missing@{OLD}/a.npy": "no such repository",
        "org/name@v9": "no such branch",
        "org/name/a.npy": "no such file",
        "org/name/../other/a.npy": "ORG/NAME",
        "gpt2": "ORG/NAME",
    }.items():
        said = tensorwire("inspect", f"hf://{url}", status=1)
        assert words in said and "made-up" not in said, said
    said = tensorwire("convert", "hf://org/name", "-o", "hf://org/name/a.npz", status=1)
    assert "can only be read" in said


def test_a_server_without_commits_gives_only_one_file(hub, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", hub.storage.url)
    hub.put("org/name/resolve/main", checkpoint(a=SMALL, b=SMALL) | {"c.safetensors": save({})})
    tensorwire("inspect", "hf://org/name/c.safetensors")
    said = tensorwire("inspect", "hf://org/name/model.safetensors.index.json", status=1)
    assert "tells no commit" in said
