// usage: node consumer.js INPUT.fbb OUTPUT.fbb

import { readFileSync, writeFileSync } from "node:fs";
import { Builder, ByteBuffer } from "flatbuffers";
import * as fb from "./tensorwire.js";

function show(file: Uint8Array): void {
  const bundle = fb.Bundle.getRootAsBundle(new ByteBuffer(file));
  for (let index = 0; index < bundle.tensorsLength(); index++) {
    const tensor = bundle.tensors(index)!;
    if (tensor.typeType() !== fb.Type.FloatingPoint) continue;
    if (tensor.type(new fb.FloatingPoint()).precision() !== fb.Precision.SINGLE) continue;

    const shape = Array.from({ length: tensor.shapeLength() }, (_, at) => tensor.shape(at)!.size());
    const cells = tensor.cellsArray()!;
    const values = new Float32Array(cells.buffer, cells.byteOffset, cells.length / 4);
    const name = tensor.extension()?.name() ?? "";
    console.log(`${[name, ...shape].join(" ")}: ${values.join(" ")}`);
  }
}

function build(): Uint8Array {
  const builder = new Builder();
  const values = new Float32Array([0.5, 1.5, 2.5, 3.5, 4.5, 5.5]);
  const cells = fb.Tensor.createCellsVector(builder, new Uint8Array(values.buffer));
  const type = fb.FloatingPoint.createFloatingPoint(builder, fb.Precision.SINGLE);
  const shape = fb.Tensor.createShapeVector(builder, [
    fb.TensorDim.createTensorDim(builder, 2n, builder.createString("row")),
    fb.TensorDim.createTensorDim(builder, 3n, 0),
  ]);
  const name = builder.createString("halves");
  const extension = fb.TensorExtension.createTensorExtension(builder, 0, name, 0);

  fb.Tensor.startTensor(builder);
  fb.Tensor.addTypeType(builder, fb.Type.FloatingPoint);
  fb.Tensor.addType(builder, type);
  fb.Tensor.addShape(builder, shape);
  fb.Tensor.addData(builder, fb.Buffer.createBuffer(builder, 0n, BigInt(values.byteLength)));
  fb.Tensor.addExtension(builder, extension);
  fb.Tensor.addCells(builder, cells);
  const tensors = fb.Bundle.createTensorsVector(builder, [fb.Tensor.endTensor(builder)]);

  fb.Bundle.finishBundleBuffer(builder, fb.Bundle.createBundle(builder, tensors, 0));
  return builder.asUint8Array();
}

show(readFileSync(process.argv[2]));
writeFileSync(process.argv[3], build());
