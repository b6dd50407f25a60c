"""What a model holds and what changed in it, as data and in a notebook."""

import base64
import re

import numpy as np
import pytest
import tensorwire as tw


def test_inspect_and_differences_give_the_commands_rows(tmp_path):
    weights = {
        f"layers.{at}.{name}": np.ones((at + 1, 4), "f4") for at in range(2) for name in "ud"
    }
    tw.save(path := tmp_path / "a.safetensors", weights)
    assert tw.inspect(path, group=2, sort="bytes")[0] == {
        "name": "layers.1",
        "tensors": 2,
        "elements": 16,
        "bytes": 64,
    }
    assert tw.inspect(path, sort="nan")[0]["stats"]["mean"] == 1
    changed = {name: weight.astype("f2") for name, weight in weights.items()}
    changed["layers.0.u"][0, 0], changed["layers.1.u"][1, 2] = 1.5, 4
    most, less = tw.differences(path, changed, atol=0, sort="relative_error")
    assert (most["name"], most["max_error"], most["max_at"]) == ("layers.1.u", 3, [1, 2])
    assert less["relative_error"] == 0.25
    with pytest.raises(tw.Error, match="unknown key"):
        tw.inspect(path, sort="weight")


def test_histograms_and_reductions_are_numpys():
    array = np.random.default_rng(0).normal(size=(60, 80))
    tensor = tw.Tensor(array)
    assert tensor.histogram(7) == np.histogram(array, 7)[0].tolist()
    assert tensor.histogram(4, (-1, 1)) == np.histogram(array, 4, (-1, 1))[0].tolist()
    assert (tensor.reduce([6, 4])["max"].numpy() == array.reshape(6, 10, 4, 20).max((1, 3))).all()


def picture_in(html):
    return tw.decode(base64.b64decode(re.search('base64,(.*?)"', html)[1]), "png")[0].numpy()


def test_a_notebooks_picture_loses_no_nan_and_no_outlier():
    array = np.random.default_rng(0).normal(size=(1024, 1024))
    array[7, 9], array[1023, 1023] = np.nan, 1e9
    html = tw.Tensor(array)._repr_html_()
    pixels = picture_in(html)
    assert (pixels[1, 4].tolist(), pixels[-1, -1].tolist()) == ([255, 0, 255], [168, 34, 24])
    assert "1 nan" in html and "clips" in html


def test_a_notebooks_picture_loses_no_value_among_zeros():
    array = np.zeros((1024, 1024))
    array[512:], array[1, 1] = 4, 2
    assert picture_in(tw.Tensor(array)._repr_html_())[0, 0].tolist() == [33, 145, 140]


def test_a_notebooks_tables_keep_text_as_text(tmp_path):
    tw.save(path := tmp_path / "a.arrow", {"<b>": np.array(["<i>  x"]), "n": np.array([2**53 + 1])})
    with tw.open(path) as file:
        assert "&lt;b&gt;" in file._repr_html_() and "2 tensors" in tw.load(path)._repr_html_()
        assert "&lt;i&gt;  x" in file["<b>"]._repr_html_()
        assert str(2**53 + 1) in file["n"]._repr_html_()
        assert len(list(file)) == 2
