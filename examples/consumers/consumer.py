"""usage: python consumer.py INPUT.fbb OUTPUT.fbb"""

import sys
from pathlib import Path

import flatbuffers
import request_generated as app
import tensorwire_table as table


def show(tensor: table.View) -> None:
    values = tensor.numpy().ravel() if tensor.dtype == "f32" else []
    heading = " ".join([tensor.name or "", tensor.dtype, *map(str, tensor.shape)])
    print(f"{heading}:", *(f"{value:g}" for value in values))


def send(tensor: table.View) -> bytes:
    builder = flatbuffers.Builder()
    image = table.add(builder, tensor)
    app.RequestStart(builder)
    app.RequestAddId(builder, 7)
    app.RequestAddImage(builder, image)
    builder.Finish(app.RequestEnd(builder))
    return bytes(builder.Output())


def receive(message: bytes) -> table.View:
    return table.read(app.Request.GetRootAs(message).Image())


if __name__ == "__main__":
    tensors, metadata = table.read_bundle(Path(sys.argv[1]).read_bytes())
    for tensor in tensors:
        show(tensor)
    received = [receive(send(tensor)) for tensor in tensors]
    Path(sys.argv[2]).write_bytes(table.write_bundle(received, metadata))
