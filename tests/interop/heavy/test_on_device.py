"""TFLite against LiteRT's interpreter, and ExecuTorch against its serializer."""

import zipfile
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from conftest import NUMBERS, assert_same, convert, noise, tensorwire
from model_files import ptd_serializer, save_ptd, save_tflite, tflite, weight


def interpreted(path):
    interpreter = Interpreter(path, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    interpreter.invoke()
    names = {tensor["index"]: tensor["name"] for tensor in interpreter.get_tensor_details()}
    # Without an operator, nothing computes the last.
    count = len(names) - (not interpreter._get_ops_details())
    return {names[index]: interpreter.get_tensor(index) for index in range(count)}


@pytest.mark.parametrize("is_large", [False, True])
def test_tflite_weights_of_every_subgraph(is_large):
    first = [weight(kind, noise(kind, 2, 3)) for kind in [*NUMBERS, "c8", "c16", "?"]]
    text = np.frombuffer(np.array([2, 16, 17, 20], "i4").tobytes() + b"axyz", "u1")
    first.append(weight("text", text, type=tflite.TensorType.STRING, shape=[2]))
    save_tflite("a.tflite", first, [weight("later", noise("f4"))], is_large=is_large)
    ours, theirs = dict(np.load(convert("a.tflite", "a.npz"))), interpreted("a.tflite")
    assert_same(ours.pop("later"), noise("f4"))
    assert ours.pop("text").tolist() == theirs.pop("text").tolist() == [b"a", b"xyz"]
    assert list(ours) == list(theirs)
    for name, array in ours.items():
        assert_same(array, theirs[name])


@pytest.mark.parametrize(("dtype", "axis"), [("i1", None), ("u1", None), ("i1", 0), ("i1", 1)])
def test_tflite_dequantizes_as_its_operator(dtype, axis):
    integers = noise(dtype, 3, 5, 7000)
    count = 1 if axis is None else integers.shape[axis]
    scale, zero_point = [0.1 / (at + 1) for at in range(count)], list(range(3, 3 + count))
    quantized = weight("q", integers, scale, zero_point, axis or 0)
    save_tflite("a.tflite", [quantized], dequantizes=True)
    ours = np.load(convert("a.tflite", "a.npz", "--dequantize"))
    assert list(ours) == ["q"]
    assert_same(ours["q"], interpreted("a.tflite")["computed"])
    plain = np.load(convert("a.tflite", "b.npz"))
    assert_same(plain["q"], integers)
    assert_same(plain["q.scale"], np.array(scale, "f4"))
    assert_same(plain["q.zero_point"], np.array(zero_point))


def test_tflite_int4_and_sparse():
    packed = np.array([0x21, 0xF8, 0x07, 0x35], "u1")
    nibbles = weight("q", packed, [0.5], [0], type=tflite.TensorType.INT4, shape=[2, 4])
    save_tflite("a.tflite", [nibbles], dequantizes=True)
    ours = np.load(convert("a.tflite", "a.npy", "--dequantize"))
    assert_same(ours, interpreted("a.tflite")["computed"])
    save_tflite("b.tflite", [weight("s", noise("f4", 2), sparsity=tflite.SparsityParametersT())])
    assert '"s": it is a sparse tensor' in tensorwire("inspect", "b.tflite", status=1)


@pytest.mark.parametrize("is_large", [False, True])
def test_tflite_may_end_with_its_labels_but_not_with_another_model(is_large):
    save_tflite("a.tflite", [weight("q", noise("i1", 3), [0.5], [0])], is_large=is_large)
    assert tensorwire("convert", "a.tflite", "-o", "a.npz") == ""
    # As the tools do that add a model's labels.
    with zipfile.ZipFile("a.tflite", "a") as labels:
        labels.writestr("labels.txt", "cat\ndog")
    assert tensorwire("convert", "a.tflite", "-o", "a.npz") == ""
    Path("b.tflite").write_bytes(Path("a.tflite").read_bytes() * 2)
    assert "second file" in tensorwire("inspect", "b.tflite", status=1)


def test_tflite_buffers_that_no_tensor_has():
    save_tflite("a.tflite", [weight("w", noise("f4", 2))])
    model = tflite.ModelT.InitFromPackedBuf(Path("a.tflite").read_bytes())
    model.buffers += [tflite.BufferT(data=noise("u1", size)) for size in (16, 5)]
    model.metadata = [tflite.MetadataT(name="min_runtime_version", buffer=2)]
    # The converter leaves such a buffer behind for a variable.
    for is_variable, named in (False, "buffer 3, of 5 bytes\n"), (True, ""):
        model.subgraphs[0].tensors[-1].isVariable = is_variable
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        Path("a.tflite").write_bytes(builder.Output())
        said = tensorwire("convert", "a.tflite", "-o", "a.npz")
        assert said.rpartition("passed over: ")[2] == named


def test_executorch_names_only_what_no_tensor_takes():
    save_ptd("a.ptd", [bytes(4), bytes(3)], {"a": (0, "INT", [], []), "b": (1, "BYTE", [3], [0])})
    assert tensorwire("convert", "a.ptd", "-o", "a.npz") == ""
    save_ptd("a.ptd", [bytes(12)], {"a": (0, "INT", [], [])})
    assert '8 bytes after "a"' in tensorwire("convert", "a.ptd", "-o", "a.npz")


def test_executorch_dim_orders_and_shared_segments():
    cube, order = noise("f4", 2, 3, 4, 5), [0, 2, 3, 1]
    entries = {
        "last": (0, "FLOAT", list(cube.shape), order),
        "flat": (0, "INT", [120], [0]),
        "scalar": (1, "BOOL", [], []),
        "blob": (2,),
    }
    save_ptd("a.ptd", [cube.transpose(order).tobytes(), b"\1", b"own"], entries)
    assert '"blob"' in tensorwire("convert", "a.ptd", "-o", "a.npz", status=1)
    ours = np.load(convert("a.ptd", "a.npz", "--skip-unsupported"))
    assert_same(ours["last"], cube)
    assert_same(ours["flat"], cube.transpose(order).ravel().view("i4"))
    assert_same(ours["scalar"], np.array(True))

    from executorch.exir._serialize._cord import Cord

    again = Path(convert("a.ptd", "b.ptd", "--skip-unsupported")).read_bytes()
    payload = ptd_serializer().deserialize(Cord(again))
    entry = payload.named_data["last"]
    assert entry.tensor_layout.dim_order == order
    assert payload.buffers[entry.buffer_index] == cube.transpose(order).tobytes()


def test_executorch_reads_ours():
    from executorch.exir._serialize._cord import Cord
    from executorch.exir.tensor import get_scalar_type

    arrays = {np.dtype(kind).name: noise(kind, 3, 2).T for kind in [*NUMBERS, "?"]}
    np.savez("a.npz", **arrays)
    payload = ptd_serializer().deserialize(Cord(Path(convert("a.npz", "a.ptd")).read_bytes()))
    assert list(payload.named_data) == list(arrays)
    for name, entry in payload.named_data.items():
        layout = entry.tensor_layout
        assert (layout.sizes, layout.dim_order) == ([2, 3], [0, 1])
        assert name in ["uint64"] or str(get_scalar_type(layout.scalar_type)) == f"torch.{name}"
        assert payload.buffers[entry.buffer_index] == arrays[name].tobytes()


def test_an_executorch_program_is_refused_by_name():
    Path("a.pte").write_bytes(b"\x3c\0\0\0ET12eh00" + bytes(100))
    assert "ExecuTorch program" in tensorwire("inspect", "a.pte", status=1)
