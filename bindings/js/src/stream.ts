import { bytesOf } from "./elements.js";
import type { Format } from "./file.js";
import { type Callbacks, Instance, type Request, runIn } from "./module.js";
import type { SchemaOptions } from "./schema.js";
import { Source } from "./sources.js";
import type { Limits, Reading } from "./tables.js";
import { type Tensor, tensorsOf } from "./tensor.js";

export type StreamOptions = Omit<Reading, "select" | "match" | "exclude"> &
  SchemaOptions &
  Limits &
  Pick<Callbacks, "onWarning">;

/** A tensor, or why there are no more. */
type Item = Tensor | { failure: unknown };

/**
 * From bytes in any pieces to tensors: of compact, arrow-tensor or flatbuffer, or of
 * flatbuffer-message with `sizePrefixed`. An error comes after all the tensors before it.
 */
export class DecodeStream extends TransformStream<ArrayBufferView | ArrayBuffer, Tensor> {
  constructor(format: Format, options: StreamOptions = {}) {
    const instance = new Instance();
    const { failure } = runIn(instance, { action: "start", sources: [], format, options });
    if (failure) throw failure.cause;
    const step = (request: Request, queue: TransformStreamDefaultController<Item>) => {
      const { onWarning } = options;
      const { answer, failure } = runIn(instance, { ...request, options: { onWarning } });
      for (const tensor of tensorsOf(answer)) queue.enqueue(tensor);
      if (failure) queue.enqueue({ failure: failure.cause });
    };
    super({
      transform: (chunk, queue) =>
        step({ action: "push", sources: [Source.ofBytes({}, [bytesOf(chunk)])] }, queue),
      flush: (queue) => step({ action: "finish", sources: [] }, queue),
    });
    // A stream that fails drops its queue. So a second one takes an item at a time, and fails.
    const inOrder = new TransformStream<Item, Tensor>({
      transform(item, queue) {
        if ("failure" in item) throw item.failure;
        queue.enqueue(item);
      },
    });
    Object.defineProperty(this, "readable", { value: this.readable.pipeThrough(inOrder) });
  }
}
