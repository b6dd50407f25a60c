// usage: node consumer.js INPUT.fbb OUTPUT.fbb
import { readFileSync, writeFileSync } from "node:fs";
import { Builder, ByteBuffer } from "flatbuffers";
import { Request } from "./app/request.js";
import { add, read, readBundle, type View, writeBundle } from "./tensorwire_table.js";

function show(tensor: View): void {
  const values = tensor.dtype === "f32" ? tensor.values("f32") : [];
  console.log([`${[tensor.name, tensor.dtype, ...tensor.shape].join(" ")}:`, ...values].join(" "));
}

function send(tensor: View): Uint8Array {
  const builder = new Builder();
  const image = add(builder, tensor);
  Request.startRequest(builder);
  Request.addId(builder, 7n);
  Request.addImage(builder, image);
  builder.finish(Request.endRequest(builder));
  return builder.asUint8Array();
}

function receive(message: Uint8Array): View {
  return read(Request.getRootAsRequest(new ByteBuffer(message)).image());
}

const { tensors, metadata } = readBundle(readFileSync(process.argv[2]));
tensors.forEach(show);
writeFileSync(process.argv[3], writeBundle(tensors.map(send).map(receive), metadata));
