"""Has the real peers write tests/fixtures/ and samples/.

usage: scripts/peers python scripts/make_fixtures.py
"""

import subprocess
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import polars as pl
import pyarrow as pa
import safetensors.numpy
from decthings_api.tensor import DecthingsElementImage, DecthingsTensor
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
SAMPLES = ROOT / "samples"


def counting(dtype: Any, *shape: int) -> NDArray[Any]:
    return np.arange(int(np.prod(shape))).astype(dtype).reshape(shape)


def write_messages(path: Path, *arrays: NDArray[Any], names: list[str] | None = None) -> None:
    with pa.OSFile(str(path), "wb") as out:
        for array in arrays:
            pa.ipc.write_tensor(pa.Tensor.from_numpy(array, dim_names=names), out)


def write_table(path: Path, table: Any, compression: str | None = None, rows: int = 100) -> None:
    new = pa.ipc.new_stream if path.suffix == ".arrows" else pa.ipc.new_file
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as out:
        out.write_table(table, max_chunksize=rows)


def messages() -> None:
    matrix, names = counting("f4", 2, 3), ["row", "column"]
    write_messages(SAMPLES / "matrix.tensor", np.asfortranarray(matrix), names=names)
    write_messages(FIXTURES / "pyarrow-named.tensor", matrix, names=names)
    write_messages(FIXTURES / "pyarrow-column-major.tensor", np.asfortranarray(matrix))
    several = counting("u1", 3), np.array(2.5), counting("i8", 0, 2), counting("f2", 2)
    write_messages(FIXTURES / "pyarrow-several.tensor", *several)


def columns() -> None:
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(counting("f4", 2, 2, 3))
    write_table(FIXTURES / "pyarrow-zstd.arrows", pa.table({"x": tensors}), "zstd", rows=1)
    write_table(FIXTURES / "pyarrow-lz4.feather", pa.table({"x": tensors}), "lz4")
    embeddings = counting("f4", 3, 4) / 4
    table = pa.table(
        {
            "id": [7, 8, 9],
            "text": ["short", "a text too long to lie in its view", "größer"],
            "embedding": pa.FixedSizeListArray.from_arrays(embeddings.ravel(), 4),
        }
    )
    write_table(SAMPLES / "embeddings.arrow", table)
    pl.DataFrame(table).write_ipc_stream(FIXTURES / "polars-embeddings.arrows")


def javascript() -> None:
    peer = ROOT / "tests" / "interop" / "peer.cjs"
    for command, name in [("write-flatbuffer", "js-named.fb"), ("write-table", "js-table.arrows")]:
        subprocess.run(["node", peer, command, FIXTURES / name], check=True)


def decthings() -> None:
    tensors = {
        "f32": DecthingsTensor(counting("f4", 2, 300), "f32", [2, 300]),
        "string": DecthingsTensor(["", "größer"], "string", [2]),
        "image": DecthingsTensor([DecthingsElementImage("png", b"\x89PNG")], "image", [1]),
    }
    for name, tensor in tensors.items():
        (FIXTURES / f"python-{name}.compact").write_bytes(tensor.serialize())


def models() -> None:
    np.save(SAMPLES / "image.npy", counting("u1", 1, 3, 2, 2))
    np.save(FIXTURES / "numpy-big-endian.npy", np.asfortranarray(counting(">i4", 2, 3)))
    np.save(FIXTURES / "numpy-unicode.npy", np.asfortranarray([["", "größer"], ["a\0b", "😀"]]))
    protos = {
        "raw": numpy_helper.from_array(counting(ml_dtypes.bfloat16, 2, 3), "w"),
        "typed": helper.make_tensor("w", TensorProto.INT8, [3], [-128, 0, 127]),
        "floats": helper.make_tensor("w", TensorProto.FLOAT, [2, 3], counting("f4", 6)),
        "string": numpy_helper.from_array(np.array(["", "größer"], dtype=object), "w"),
    }
    for name, proto in protos.items():
        onnx.save_tensor(proto, FIXTURES / f"onnx-{name}.pb")
    weights = {"weight": counting("f2", 2, 3), "bias": counting("f4", 2)}
    safetensors.numpy.save_file(weights, SAMPLES / "model.safetensors", {"format": "np"})


def onnx_model() -> None:
    generator = np.random.default_rng(1)
    weights = [
        numpy_helper.from_array(generator.standard_normal(shape, np.float32), name)
        for name, shape in [("dense.weight", (3, 2)), ("dense.bias", (2,))]
    ]
    weights.append(numpy_helper.from_array(np.array([-1, 3]), "rows"))
    nodes = [
        helper.make_node("Reshape", ["x", "rows"], ["flat"]),
        helper.make_node("Gemm", ["flat", "dense.weight", "dense.bias"], ["y"]),
    ]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [None])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [None, 2])
    graph = helper.make_graph(nodes, "dense", [x], [y], weights)
    onnx.save(helper.make_model(graph), SAMPLES / "model.onnx")


def schemas() -> None:
    flatc = [str(ROOT / "target/flatbuffers/bin/flatc"), "--binary", "-I", str(ROOT / "schema")]
    for words in [["kinds.fbs", "kinds.json"], ["--schema", "--bfbs-builtins", "kinds.fbs"]]:
        subprocess.run([*flatc, "--no-warnings", *words], cwd=FIXTURES / "schemas", check=True)


if __name__ == "__main__":
    for make in [messages, columns, javascript, decthings, models, onnx_model, schemas]:
        make()
