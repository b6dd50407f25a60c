// Arrow JS as a peer: `node peer.cjs COMMAND FILE`. What it reads, it prints as JSON.
const fs = require("node:fs");
const arrow = require("apache-arrow");
const flatbuffers = require("flatbuffers");
const { Buffer: Range } = require("apache-arrow/fb/buffer");
const { FloatingPoint } = require("apache-arrow/fb/floating-point");
const { Int } = require("apache-arrow/fb/int");
const { Precision } = require("apache-arrow/fb/precision");
const { Tensor } = require("apache-arrow/fb/tensor");
const { TensorDim } = require("apache-arrow/fb/tensor-dim");
const { Type } = require("apache-arrow/fb/type");

const roundUp = (length, multiple) => Math.ceil(length / multiple) * multiple;
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

function readFlatbuffer(bytes) {
  const buffer = new flatbuffers.ByteBuffer(new Uint8Array(bytes));
  const tensor = Tensor.getSizePrefixedRootAsTensor(buffer);
  const start = roundUp(4 + bytes.readUInt32LE(0), 64) + Number(tensor.data().offset());
  const int = tensor.typeType() === Type.Int ? tensor.type(new Int()) : null;
  return {
    type: int
      ? `${int.isSigned() ? "int" : "uint"}${int.bitWidth()}`
      : `float${16 << tensor.type(new FloatingPoint()).precision()}`,
    shape: times(tensor.shapeLength(), (axis) => tensor.shape(axis).size()),
    names: times(tensor.shapeLength(), (axis) => tensor.shape(axis).name()),
    strides: times(tensor.stridesLength(), (axis) => tensor.strides(axis)),
    body: bytes.subarray(start, start + Number(tensor.data().length())).toString("hex"),
  };
}

// 0 to 5 in memory, as a column-major f32 [row=2, column=3].
function writeFlatbuffer() {
  const body = new Float32Array([0, 1, 2, 3, 4, 5]);
  const builder = new flatbuffers.Builder();
  const type = FloatingPoint.createFloatingPoint(builder, Precision.SINGLE);
  const dim = (size, name) => TensorDim.createTensorDim(builder, size, builder.createString(name));
  const shape = Tensor.createShapeVector(builder, [dim(2n, "row"), dim(3n, "column")]);
  const strides = Tensor.createStridesVector(builder, [4n, 8n]);
  Tensor.startTensor(builder);
  Tensor.addTypeType(builder, Type.FloatingPoint);
  Tensor.addType(builder, type);
  Tensor.addShape(builder, shape);
  Tensor.addStrides(builder, strides);
  Tensor.addData(builder, Range.createBuffer(builder, 0n, BigInt(body.byteLength)));
  builder.finishSizePrefixed(Tensor.endTensor(builder));
  const root = builder.asUint8Array();
  const padding = Buffer.alloc(roundUp(root.length, 64) - root.length);
  return Buffer.concat([root, padding, new Uint8Array(body.buffer)]);
}

function readTable(bytes) {
  const table = arrow.tableFromIPC(bytes);
  return table.schema.fields.map((field, index) => ({
    name: field.name,
    metadata: Object.fromEntries(field.metadata),
    rows: [...table.getChildAt(index)],
  }));
}

// 0 to 11 as two rows of [row=2, column=3].
function writeTable() {
  const type = new arrow.FixedSizeList(6, new arrow.Field("item", new arrow.Float32(), true));
  const metadata = new Map([
    ["ARROW:extension:name", "arrow.fixed_shape_tensor"],
    ["ARROW:extension:metadata", '{"shape":[2,3],"dim_names":["row","column"]}'],
  ]);
  const schema = new arrow.Schema([new arrow.Field("x", type, false, metadata)]);
  const cells = arrow.makeVector(Float32Array.from(times(12, (index) => index))).data[0];
  const children = [arrow.makeData({ type, length: 2, child: cells })];
  const rows = arrow.makeData({ type: new arrow.Struct(schema.fields), length: 2, children });
  return arrow.tableToIPC(new arrow.Table(new arrow.RecordBatch(schema, rows)), "stream");
}

function plain(_, value) {
  if (typeof value === "bigint") return Number(value);
  return ArrayBuffer.isView(value) ? [...value] : value;
}

const [command, path] = process.argv.slice(2);
const read = { "read-flatbuffer": readFlatbuffer, "read-table": readTable }[command];
const write = { "write-flatbuffer": writeFlatbuffer, "write-table": writeTable }[command];
if (read) console.log(JSON.stringify(read(fs.readFileSync(path)), plain));
else fs.writeFileSync(path, write());
