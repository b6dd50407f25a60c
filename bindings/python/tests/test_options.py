"""Keyword arguments, and the advice that names them."""

import ml_dtypes
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorwire as tw

MATRIX = np.arange(6, dtype="f4").reshape(2, 3)


def converted(tensors, **options):
    tw.save("in.fbb", tensors)
    tw.convert("in.fbb", "out.fbb", **options)
    return tw.load("out.fbb")


def test_in_a_list_an_int_is_a_number_and_a_str_is_a_name():
    digits = tw.Tensor(MATRIX, dim_names=["1", "0"])
    for numbers in [[0, 1], "0,1", np.arange(2)]:
        assert converted(digits, transpose=numbers)[0].shape == (2, 3)
    assert converted(digits, transpose=["0", "1"])[0].shape == (3, 2)
    tensors = dict.fromkeys(["1", "0", "x"], MATRIX)
    assert converted(tensors, select=0).names() == ["1"]
    assert converted(tensors, select=["0", 2]).names() == ["0", "x"]
    with pytest.raises(tw.Error, match='no tensor "2"'):
        converted(tensors, select=["2"])


def test_names_arrive_as_they_are():
    names = ["a, b", " c]"]
    named = converted(MATRIX, dim_names=names)[0]
    assert named.dim_names == names
    assert converted(named, transpose=names[::-1])[0].shape == (3, 2)
    assert converted(np.float32(1), dim_names=[])[0].shape == ()


def test_an_empty_list_chooses_nothing():
    tensors = {"a": MATRIX, "b": MATRIX}
    assert len(converted(tensors, select=[])) == len(converted(tensors, match=())) == 0
    assert converted(tensors, cast="f64", only=[])["a"].dtype == "f32"
    assert converted(tensors, cast=np.dtype("f8"), except_=[])["a"].dtype == "f64"
    with pytest.raises(tw.Error, match="no inputs"):
        tw.convert([], "out.fbb")


def test_a_value_is_not_taken_for_another():
    for wrong in [{"select": b"\0"}, {"transpose": {1, 0}}, {"fill_null": b"x"}]:
        with pytest.raises(TypeError, match=next(iter(wrong))):
            converted(MATRIX, **wrong)
    with pytest.raises(tw.Error, match="no value"):
        converted(MATRIX / 7, cast="f16", round="false")


def test_whatever_writes_takes_the_changes_that_its_advice_names():
    tensor = tw.Tensor(MATRIX.astype(ml_dtypes.bfloat16) / 7, dim_names=["H", "W"]).cast(
        "bf16", "round"
    )

    def append(**options):
        with tw.Writer("a.npy", **options) as writer:
            writer.append(tensor)

    for write in [
        lambda **o: tw.save("a.npy", tensor, **o),
        lambda **o: tw.encode(tensor, "npy", **o),
        append,
    ]:
        with pytest.raises(tw.Error, match='pass cast="f32"'):
            write()
        with pytest.raises(tw.Error, match="pass drop_dim_names=True"):
            write(cast="f32")
        write(cast="f32", drop_dim_names=True)
    assert tw.load("a.npy")[0] == tensor.cast("f32").without_dim_names()


def test_a_cast_on_the_way_out_does_not_wait_for_a_buffer_to_change():
    buffer = np.zeros(2)
    with tw.Writer("a.npz", cast="f32") as writer:
        writer.write({"a": buffer})
        buffer[:] = 1
    assert np.load("a.npz")["a"].tolist() == [0, 0]


def test_advice_names_no_option_that_the_call_lacks():
    nulls = pa.table({"x": [1, None]})
    pq.write_table(nulls, "nulls.parquet")
    with open("unknown", "wb") as file:
        file.write(b"\x09" * 20)
    twins = [tw.Tensor(MATRIX, name="a"), tw.Tensor(MATRIX[0], name="a")]
    for call, ending in [
        (lambda: tw.save("a.npy", [MATRIX, MATRIX]), "this is a second$"),
        (lambda: tw.save("a.npz", twins, on_duplicate="error"), "choose with on_duplicate=$"),
        (lambda: tw.save("a.npz", nulls), "from_arrow, and there pass drop_nulls=True"),
        (lambda: tw.open("nulls.parquet")["x"].numpy(), "when you open the input, pass drop_nulls"),
        (lambda: tw.convert("unknown", "a.npz"), "with input_format=$"),
        (lambda: tw.Tensor([1], dim_names=["N"]).reshape(1, 1), r"without_dim_names\(\)$"),
        (lambda: tw.Tensor([1]).broadcast([1 << 28, 1]).unstack(), "^[^=]*$"),
    ]:
        with pytest.raises(tw.Error, match=ending):
            call()
    with pytest.warns(tw.Notice, match="choose with on_duplicate=$"):
        tw.save("a.npz", twins)
