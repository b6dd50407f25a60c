"""Model files, made by each format's own library."""

from pathlib import Path

import flatbuffers
import gguf
import numpy as np
from ai_edge_litert import schema_py_generated as tflite


def save_gguf(path, tensors, keys=(), **options):
    """Each tensor is an array, or its quantized blocks and their type."""
    writer = gguf.GGUFWriter(path, "demo", **options)
    for method, key, value in keys:
        getattr(writer, f"add_{method}")(key, value)
    for name, tensor in tensors.items():
        blocks, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return str(path)


def weight(name, array, scale=None, zero_point=None, axis=0, **fields):
    """A TFLite tensor and its bytes."""
    kind = getattr(tflite.TensorType, array.dtype.name.upper(), None)
    tensor = tflite.TensorT(**{"name": name, "shape": list(array.shape), "type": kind} | fields)
    if scale:
        tensor.quantization = tflite.QuantizationParametersT(
            scale=scale, zeroPoint=zero_point, quantizedDimension=axis
        )
    return tensor, array.tobytes()


def save_tflite(path, *subgraphs, is_large=False, dequantizes=False):
    """With `dequantizes`, the only subgraph gives its first weight as f32."""
    model = tflite.ModelT(version=3, operatorCodes=[], subgraphs=[], buffers=[tflite.BufferT()])
    behind, start = b"", 1 << 16
    for weights in subgraphs:
        for tensor, data in weights:
            tensor.buffer = len(model.buffers)
            if is_large:
                model.buffers.append(tflite.BufferT(offset=start + len(behind), size=len(data)))
                behind += data + bytes(-len(data) % 16)
            else:
                model.buffers.append(tflite.BufferT(data=np.frombuffer(data, "u1")))
        tensors = [tensor for tensor, _ in weights]
        tensors.append(tflite.TensorT(name="computed", shape=tensors[0].shape))
        outputs = list(range(len(tensors)))
        model.subgraphs.append(
            tflite.SubGraphT(tensors=tensors, inputs=[], outputs=outputs, operators=[])
        )
    if dequantizes:
        code = tflite.BuiltinOperator.DEQUANTIZE
        model.operatorCodes = [
            tflite.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code, version=5)
        ]
        model.subgraphs[0].operators = [tflite.OperatorT(inputs=[0], outputs=outputs[-1:])]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    head = bytes(builder.Output())
    Path(path).write_bytes(head.ljust(start, b"\0") + behind if is_large else head)
    return str(path)


def ptd_serializer():
    from executorch.extension.flat_tensor.serialize.serialize import FlatTensorSerializer

    return FlatTensorSerializer()


def save_ptd(path, buffers, entries):
    """Each entry is the index of a buffer, and then perhaps a type, a shape and a dim order."""
    from executorch.exir._serialize.data_serializer import DataEntry, DataPayload
    from executorch.exir.scalar_type import ScalarType
    from executorch.exir.tensor_layout import TensorLayout

    named = {
        name: DataEntry(index, 16, TensorLayout(ScalarType[rest[0]], *rest[1:]) if rest else None)
        for name, (index, *rest) in entries.items()
    }
    Path(path).write_bytes(bytes(ptd_serializer().serialize(DataPayload(buffers, named))))
    return str(path)
