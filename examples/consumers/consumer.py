"""usage: python consumer.py INPUT.fbb OUTPUT.fbb"""

import sys
from pathlib import Path

import flatbuffers
import numpy as np
from tensorwire import Buffer, Bundle, FloatingPoint, Tensor, TensorDim, TensorExtension
from tensorwire.Precision import Precision
from tensorwire.Type import Type


def is_f32(tensor: Tensor.Tensor) -> bool:
    if tensor.TypeType() != Type.FloatingPoint:
        return False
    kind = FloatingPoint.FloatingPoint()
    kind.Init(tensor.Type().Bytes, tensor.Type().Pos)
    return bool(kind.Precision() == Precision.SINGLE)


def show(data: bytes) -> None:
    bundle = Bundle.Bundle.GetRootAs(data)
    for tensor in filter(is_f32, map(bundle.Tensors, range(bundle.TensorsLength()))):
        name = (tensor.Extension() and tensor.Extension().Name()) or b""
        shape = "".join(f" {tensor.Shape(axis).Size()}" for axis in range(tensor.ShapeLength()))
        values = tensor.CellsAsNumpy().view("<f4")
        print(f"{name.decode()}{shape}:", *(f"{value:g}" for value in values))


def build() -> bytes:
    builder = flatbuffers.Builder()
    values = np.arange(0.5, 6, dtype="<f4")
    cells = builder.CreateByteVector(values.tobytes())
    name = builder.CreateString("halves")

    axes = []
    for size, axis_name in [(2, builder.CreateString("row")), (3, 0)]:
        TensorDim.Start(builder)
        TensorDim.AddSize(builder, size)
        TensorDim.AddName(builder, axis_name)
        axes.append(TensorDim.End(builder))
    shape = vector(builder, axes)

    FloatingPoint.Start(builder)
    FloatingPoint.AddPrecision(builder, Precision.SINGLE)
    kind = FloatingPoint.End(builder)
    TensorExtension.Start(builder)
    TensorExtension.AddName(builder, name)
    extension = TensorExtension.End(builder)

    Tensor.Start(builder)
    Tensor.AddTypeType(builder, Type.FloatingPoint)
    Tensor.AddType(builder, kind)
    Tensor.AddShape(builder, shape)
    Tensor.AddData(builder, Buffer.CreateBuffer(builder, 0, values.nbytes))
    Tensor.AddExtension(builder, extension)
    Tensor.AddCells(builder, cells)
    tensors = vector(builder, [Tensor.End(builder)])

    Bundle.Start(builder)
    Bundle.AddTensors(builder, tensors)
    builder.Finish(Bundle.End(builder), b"TWBN")
    return bytes(builder.Output())


def vector(builder: flatbuffers.Builder, tables: list[int]) -> int:
    builder.StartVector(4, len(tables), 4)
    for table in reversed(tables):
        builder.PrependUOffsetTRelative(table)
    return int(builder.EndVector())


if __name__ == "__main__":
    show(Path(sys.argv[1]).read_bytes())
    Path(sys.argv[2]).write_bytes(build())
