// The questions about one tensor that are put to a worker, and kept up to date.

import { batch, effect, type ReadonlySignal, signal, untracked } from "@preact/signals";
import type { Layer, Origin, Refusal, Subject } from "../types.js";
import type { Actions } from "../worker/actions.js";
import { Lane, Task } from "./lane.js";

type Measure = "summary" | "histogram" | "find" | "texts" | "tile";
type Rest<A extends Measure> =
  Parameters<Actions[A]> extends [Subject, ...infer Others] ? Others : never;
export type Answered<Q, T> = ReadonlySignal<{ question: Q; answer: T } | undefined>;

/** One worker answers for all tensors, since it keeps their files' listings. */
export const lane = new Lane();
lane.start();

export function isSame(a: unknown, b: unknown): boolean {
  return JSON.stringify(a) === JSON.stringify(b);
}

export class Questions {
  readonly task = new Task();
  readonly #controller = new AbortController();
  #waiting = 0;

  constructor(
    private readonly origins: Origin[],
    private readonly subject: () => Subject,
  ) {}

  ask<A extends Measure>(action: A, ...rest: Rest<A>) {
    const onBytes = (bytes: number) => {
      this.task.bytes.value = bytes;
    };
    const watch = { signal: this.#controller.signal, onBytes };
    const parameters = [this.subject(), ...rest] as unknown as Parameters<Actions[A]>;
    return lane.ask(watch, this.origins, action, ...parameters);
  }

  async each<T>(
    layers: Layer[],
    ask: (layer: Layer) => Promise<T>,
  ): Promise<Partial<Record<Layer, T>>> {
    return Object.fromEntries(
      await Promise.all(layers.map(async (layer) => [layer, await ask(layer)])),
    );
  }

  /** A failure ends all the questions. */
  run<T>(work: () => Promise<T>, take: (answer: T) => void): void {
    const { signal } = this.#controller;
    if (signal.aborted) return;
    if (this.#waiting++ === 0) this.task.end("running");
    work().then(
      (answer) => {
        if (signal.aborted) return;
        take(answer);
        if (--this.#waiting === 0) this.task.end("done");
      },
      (refusal: Refusal) => signal.aborted || this.stop(refusal),
    );
  }

  /** Keeps an answer up to date. While one question is under way, only the newest of those that follow is kept. */
  follow<Q, T>(
    wanted: () => Q | undefined | false,
    ask: (question: Q) => Promise<T>,
  ): Answered<Q, T> {
    const last = signal<{ question: Q; answer: T } | undefined>(undefined);
    const isAsking = signal(false);
    const dispose = effect(() => {
      const question = wanted();
      if (!question || isAsking.value || isSame(question, last.value?.question)) return;
      isAsking.value = true;
      const take = (answer: T) =>
        batch(() => {
          [last.value, isAsking.value] = [{ question, answer }, false];
        });
      untracked(() => this.run(() => ask(question), take));
    });
    this.#controller.signal.addEventListener("abort", dispose);
    return last;
  }

  stop(refusal?: Refusal): void {
    this.#controller.abort();
    this.task.end(refusal ? "failed" : "stopped", refusal);
  }
}
