// A small made-up model, and a changed copy of it.

import { encode, Tensor } from "../../src/index.js";

function made(
  name: string,
  shape: number[],
  value: (...index: number[]) => number,
  dimNames?: string[],
): Tensor {
  const strides = shape.map((_, axis) =>
    shape.slice(axis + 1).reduce((all, length) => all * length, 1),
  );
  const element = (_: unknown, at: number) =>
    value(...shape.map((length, axis) => Math.floor(at / strides[axis]) % length));
  return new Tensor(Float32Array.from({ length: strides[0] * shape[0] }, element), shape, {
    name,
    dimNames,
  });
}

export async function samples(): Promise<File[]> {
  const { sin, cos, exp, abs, hypot } = Math;
  const noise = (x: number, y: number) =>
    [1, 2, 3].reduce((sum, nth) => sum + ((sin(x * 12.9 * nth + y * 78.2) * 43758.5) % 1), 0);
  const weight = (layer: number) => (row: number, column: number) =>
    0.02 * noise(row + layer, column) * (1.2 + sin(column / 9) * cos(row / 23)) +
    (row === column ? 0.1 : 0);
  const sunset = (y: number, x: number, channel: number) =>
    y > 170 + 18 * sin(x / 31)
      ? 30 + 12 * channel
      : hypot(x - 210, y - 120) < 36
        ? 255 - 45 * channel
        : [90 + y, 70 + y / 2, 190 - y / 2][channel];
  const model = [
    made(
      "attention",
      [4, 48, 48],
      (head, query, key) => (key > query ? 0 : exp(-abs(query - key - 3 * head) / 4)),
      ["head", "query", "key"],
    ),
    ...[0, 1, 2].flatMap((layer) => [
      made(`layers.${layer}.weight`, [384, 256], weight(layer)),
      made(`layers.${layer}.bias`, [384], (at) => 0.1 * noise(at, layer)),
    ]),
    made("loss", [20000], (step) =>
      step === 15000 ? Number.NaN : 3 * exp(-step / 4000) + 0.5 + 0.05 * noise(step, 0),
    ),
    made("photo", [240, 320, 3], sunset, ["y", "x", "color"]).change({
      cast: "u8",
      saturate: true,
    }),
    new Tensor(["cat", "dog", "sea otter"], [3], { name: "labels" }),
  ];
  const tuned = made(
    "layers.1.weight",
    [384, 256],
    (row, column) => weight(1)(row, column) + 0.03 * sin(row / 17) * cos(column / 29),
  );
  const changed = model
    .with(1, model[1].change({ cast: "bf16", round: true }))
    .with(3, tuned)
    .slice(0, -1);
  return [model, changed].map(
    (all, nth) => new File([encode(all, "flatbuffer-bundle")], `${nth ? "changed" : "sample"}.fbb`),
  );
}
