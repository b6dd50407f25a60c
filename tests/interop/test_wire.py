"""The three wire formats against pyarrow, the Decthings Python client and Arrow JS."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from conftest import (
    NUMBERS,
    ROOT,
    assert_same,
    convert,
    javascript,
    message,
    noise,
    read_message,
    run_example,
    saved,
)
from decthings_api.tensor import DecthingsElementImage, DecthingsTensor

SHAPES = [(), (5,), (2, 300), (2, 3, 4), (0, 3)]


@pytest.mark.parametrize("dtype", [dtype for dtype in NUMBERS if dtype != "f2"])
@pytest.mark.parametrize("shape", SHAPES)
def test_pyarrow_to_the_decthings_client_and_back(dtype, shape):
    array = noise(dtype, *shape)
    Path("in.tensor").write_bytes(message(array.copy(order="F")))
    compact = Path(convert("in.tensor", "out.compact")).read_bytes()
    theirs, length = DecthingsTensor.deserialize(compact)
    assert (length, theirs.shape()) == (len(compact), list(shape))
    assert_same(theirs.numpy().reshape(shape), array)

    Path("theirs.compact").write_bytes(theirs.serialize())
    back = read_message(Path(convert("theirs.compact", "back.tensor")).read_bytes())
    assert_same(back.to_numpy(), array)


@pytest.mark.parametrize("dtype", ["u1", "f2", "i8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_names_and_strides_come_back_to_pyarrow(dtype, order):
    # pyarrow gathers any other layout as it writes, and drops the names. test_the_examples has it
    # read a permuted one.
    array, names = noise(dtype, 2, 1, 3, 4).copy(order=order), ["höhe", "", "宽", "n"]
    Path("in.tensor").write_bytes(message(array, names))
    ours = read_message(Path(convert(convert("in.tensor", "a.fb"), "b.tensor")).read_bytes())
    assert (ours.dim_names, ours.strides, ours.is_contiguous) == (names, array.strides, True)
    assert_same(ours.to_numpy(), array)


def test_pyarrow_reads_several_named_tensors_and_bools_as_bytes():
    arrays = {"a.npy": noise(bool, 3), "b.npy": noise("f8", 2, 2)}
    for path, array in arrays.items():
        np.save(path, array)
    convert("a.npy", "both.tensor", "b.npy")
    with pa.memory_map("both.tensor") as source:
        assert_same(pa.ipc.read_tensor(source).to_numpy(), arrays["a.npy"].view("u1"))
        assert_same(pa.ipc.read_tensor(source).to_numpy(), arrays["b.npy"])


@pytest.mark.parametrize("family", ["complex", "string", "media"])
def test_pyarrow_refuses_the_types_that_it_lacks(family):
    with pytest.raises((pa.ArrowException, OSError)):
        read_message((ROOT / "tests" / "frozen" / "0.1" / f"{family}.tensor").read_bytes())


@pytest.mark.parametrize(
    ("cells", "dtype"),
    [
        (["", "größe 😀", "x" * 300], "string"),
        (np.array([True, False, True]), "boolean"),
        ([DecthingsElementImage("png", b"\x89PNG")] * 3, "image"),
    ],
)
def test_the_clients_other_types_come_back_byte_for_byte(cells, dtype):
    theirs = DecthingsTensor(cells, dtype, [3]).serialize()
    Path("in.compact").write_bytes(theirs)
    ours = Path(convert(convert("in.compact", "a.tensor"), "b.compact")).read_bytes()
    assert ours == theirs
    assert DecthingsTensor.deserialize(ours)[0].type() == dtype


@pytest.mark.parametrize("dtype", NUMBERS)
def test_arrow_js_reads_our_flatbuffer(dtype):
    array = np.asfortranarray(noise(dtype, 2, 3))
    assert javascript("read-flatbuffer", convert(saved(array), "a.fb", "--dim-names", "höhe,")) == {
        "type": array.dtype.name,
        "shape": [2, 3],
        "names": ["höhe", None],
        "strides": list(array.strides),
        "body": array.tobytes(order="F").hex(),
    }


def test_we_read_the_flatbuffer_of_arrow_js():
    javascript("write-flatbuffer", "in.fb")
    tensor = read_message(Path(convert("in.fb", "out.tensor")).read_bytes())
    assert tensor.dim_names == ["row", "column"]
    assert_same(tensor.to_numpy(), np.arange(6, dtype="f4").reshape(3, 2).T)


def test_the_examples():
    run_example("to_pyarrow", "image.tensor")
    image = read_message(Path("image.tensor").read_bytes())
    expected = np.fromfunction(lambda c, y, x: 100 * c + 10 * y + x, (3, 2, 4), dtype="f4")
    assert (image.dim_names, image.strides) == (["C", "H", "W"], (4, 48, 12))
    assert_same(image.to_numpy(), expected)

    run_example("forward", "image.tensor", "image.compact")
    forwarded, _ = DecthingsTensor.deserialize(Path("image.compact").read_bytes())
    assert_same(forwarded.numpy(), expected)

    printed = run_example("embeddings", ROOT / "samples" / "embeddings.arrow", "embedding")
    assert printed.startswith("[[0, 0.25, 0.5, 0.75],")
