"""FlatBuffers of the user's own schema, and the helper's views."""

import importlib.metadata
import pickle
import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tensorwire as tw

HELPER = Path(__file__).resolve().parents[3] / "schema" / "helpers" / "tensorwire_table.py"
TEXT = """include "tensor.fbs";
table Request { id: ulong; image: tensorwire.Tensor; }
table Other { id: int; }
root_type Request;"""
IMAGE = np.arange(6, dtype="u1").reshape(2, 3)


def test_a_schema_is_a_path_or_in_memory():
    Path("app.fbs").write_text(TEXT)
    parsed = pickle.loads(pickle.dumps(tw.Schema(TEXT)))
    for schema in ["app.fbs", Path("app.fbs"), TEXT, TEXT.encode(), parsed]:
        message = tw.encode({"id": 7, "image": IMAGE}, "flatbuffer-message", schema=schema)
        back = tw.decode(message, schema=schema)
        assert back["id"] == tw.Tensor(np.uint64(7)) and back["image"] == tw.Tensor(IMAGE)
    other = tw.encode({"id": 7}, "flatbuffer-message", schema=parsed, root="Other")
    assert tw.decode(other, schema=parsed, root="Other")["id"].dtype == "i32"
    with pytest.raises(tw.Error, match="give it with schema="):
        tw.decode(other, "flatbuffer-message")
    with pytest.raises(tw.Error, match="schema:1:14"):
        tw.Schema("table T { x: flot; }")


def test_a_log_is_written_and_read_message_by_message():
    log = {"schema": tw.Schema(TEXT), "size_prefixed": True}
    with tw.Writer("log.bin", "flatbuffer-message", **log) as writer:
        for at in range(3):
            writer.write({"id": at, "image": IMAGE})
    messages = iter(tw.open("log.bin", **log).next_batch, None)
    assert [[one.numpy().tolist() for one in message] for message in messages] == [
        [at, IMAGE.tolist()] for at in range(3)
    ]
    tw.convert("log.bin", "log.parquet", stack=True, **log)
    assert tw.load("log.parquet")["image"].shape == (3, 2, 3)


def test_a_view_and_a_tensor_keep_each_others_labels():
    view_of = runpy.run_path(str(HELPER))["View"].of
    for values in [IMAGE.T.astype(ml_dtypes.bfloat16), [["a"], ["é"]]]:
        tensor = tw.Tensor(values, name="x", dim_names=["H", None], metadata={"k": "v"})
        back = tw.Tensor(view_of(tensor))
        assert back == tensor and (back.name, back.metadata) == ("x", {"k": "v"})
        assert np.asarray(view_of(tensor)).tolist() == tensor.numpy().tolist()


def test_the_version_is_the_packages():
    assert tw.__version__ == importlib.metadata.version("tensorwire")
