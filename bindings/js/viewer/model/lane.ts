// The page's end of a worker, and work that can be watched and stopped.

import { signal } from "@preact/signals";
import type { Origin, Refusal } from "../types.js";
import type { Actions } from "../worker/actions.js";
import type { Question, Reply } from "../worker/index.js";

/** Only ending a worker stops its work. Since that loses what it keeps, short work may finish first. */
const GRACE_MILLISECONDS = 150;

export interface Watch {
  signal: AbortSignal;
  onBytes?(bytes: number): void;
  onPart?(part: never): void;
}

/** Asks one worker one thing at a time. Each question names its inputs, so none can run against others. */
export class Lane {
  #worker?: Worker;
  #known: (Origin | undefined)[] = [];
  #queue: Promise<unknown> = Promise.resolve();

  /** Starts the worker before it is needed. */
  start(): Worker {
    this.#worker ??= new Worker(new URL("../worker/index.ts", import.meta.url), { type: "module" });
    return this.#worker;
  }

  /** It fails with a `Refusal`, unless it was stopped. */
  ask<A extends keyof Actions>(
    watch: Watch,
    origins: Origin[],
    action: A,
    ...parameters: Parameters<Actions[A]>
  ) {
    const turn = this.#queue.then(() => this.#send(watch, origins, action, parameters));
    this.#queue = turn.catch(() => {});
    return turn as ReturnType<Actions[A]>;
  }

  #send({ signal, onBytes, onPart }: Watch, all: Origin[], action: string, parameters: unknown[]) {
    signal.throwIfAborted();
    const worker = this.start();
    const origins = all.map((origin) =>
      this.#known.includes(origin) ? this.#known.indexOf(origin) : origin,
    );
    this.#known = all;
    let timer: ReturnType<typeof setTimeout> | undefined;
    const finished = new AbortController();
    return new Promise((resolve, reject) => {
      const end = (reason: string) => {
        worker.terminate();
        [this.#worker, this.#known] = [undefined, []];
        reject({ reason, remedies: [] });
      };
      const stop = () => {
        timer = setTimeout(end, GRACE_MILLISECONDS, "it was stopped");
      };
      signal.addEventListener("abort", stop, { signal: finished.signal });
      worker.onerror = () => end("the viewer can't start its worker; reload the page");
      worker.onmessage = ({ data }: MessageEvent<Reply>) => {
        if ("result" in data) resolve(data.result);
        else if ("refusal" in data) reject(data.refusal);
        else if (signal.aborted) return;
        else if ("bytes" in data) onBytes?.(data.bytes);
        else onPart?.(data.part as never);
      };
      worker.postMessage({ action, origins, parameters } satisfies Question);
    }).finally(() => {
      clearTimeout(timer);
      finished.abort();
    });
  }
}

export type Phase = "idle" | "running" | "done" | "failed" | "stopped";

/** One piece of work at a time. Starting another stops the last, of which nothing more is heard. */
export class Task {
  readonly phase = signal<Phase>("idle");
  readonly refusal = signal<Refusal | undefined>(undefined);
  readonly bytes = signal(0);
  #controller = new AbortController();

  async run<T>(
    work: (watch: Watch) => Promise<T>,
    take: (result: T) => void = () => {},
  ): Promise<void> {
    this.end("running");
    const { signal } = this.#controller;
    const onBytes = (bytes: number) => {
      this.bytes.value = bytes;
    };
    await work({ signal, onBytes }).then(
      (result) => {
        if (signal.aborted) return;
        this.end("done");
        take(result);
      },
      (refusal: Refusal) => signal.aborted || this.end("failed", refusal),
    );
  }

  end(phase: Phase, refusal?: Refusal): void {
    this.#controller.abort();
    this.#controller = new AbortController();
    [this.refusal.value, this.bytes.value, this.phase.value] = [refusal, 0, phase];
  }
}
