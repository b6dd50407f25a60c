"""An open input stays what it was."""

import os

import numpy as np
import pytest
import tensorwire as tw


def save(path, value, **options):
    tw.save(path, {name: np.full(3, value) for name in "ab"}, **options)


@pytest.mark.parametrize(
    ("output", "input", "options"),
    [
        ("a.zarr", "a.zarr", {}),
        ("a.npz", "a.npz", {}),
        ("m.safetensors", ".", {"max_shard_size": 8}),
    ],
)
def test_it_survives_another_current_folder_and_notices_a_replacement(output, input, options):
    for folder, value in ("one", 1), ("two", 2):
        os.mkdir(folder)
        save(f"{folder}/{output}", value, **options)
    os.chdir("one")
    moved_from, replaced = tw.open(input), tw.open(input)
    os.chdir("../two")
    assert moved_from["b"].numpy().tolist() == [1, 1, 1]

    save(f"../one/{output}", 3, **options)
    try:
        assert replaced["b"].numpy().tolist() == [1, 1, 1]
    except OSError as error:
        assert "changed" in str(error)


def test_a_writer_finishes_in_the_folder_where_it_began():
    os.mkdir("elsewhere")
    with tw.Writer("m.safetensors", max_shard_size=8) as writer:
        writer.write({name: np.ones(3) for name in "ab"})
        os.chdir("elsewhere")
    assert not os.listdir() and len(tw.load("..")) == 2
