"""A real backend that has no binary form. `scripts/heavy-peer mlserver` installs it."""

import io

import numpy as np
import pytest
import serving
from conftest import NPY, assert_same, npy


@pytest.mark.skipif(not serving.MLSERVER.exists(), reason="MLServer is not installed")
def test_it_gets_json_and_the_client_its_own_format(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image = np.random.default_rng(1).standard_normal((1, 3, 8, 8), np.float32)
    with serving.mlserver(tmp_path) as backend:
        with serving.gateway("--backend", f"http://{backend.address}") as gateway:
            answer = gateway.ask("/v2/models/image/infer", npy(image), Content_Type=NPY)
            assert answer.status == 200, answer.body
            assert_same(np.load(io.BytesIO(answer.body)), image)
            assert gateway.ask("/v2/models/none/infer", npy(image), Content_Type=NPY).status == 404
