// The page's end of a worker.

import { element, showWarning } from "./page.js";
import type { Actions, Input } from "./worker.js";

/** What a request ends in when the user has moved on. */
export class Stopped extends Error {}

interface Done {
  result?: unknown;
  error?: string;
}

/** Asks a worker one thing at a time. Only ending a worker stops its work, so `stop` starts a new one. */
export class Client {
  private worker?: Worker;
  private queue: Promise<unknown> = Promise.resolve();
  private inputs: Input[] = [];
  private opened = 0;
  private generation = 0;
  private isStarting = false;
  private pending?: { resolve(done: Done): void; reject(error: Error): void };

  /** A quiet one shows no warnings about its inputs, since another does. */
  constructor(private readonly isQuiet = false) {}

  use(inputs: Input[]): void {
    this.stop();
    [this.inputs, this.opened] = [inputs, 0];
  }

  /** Opens the inputs that aren't open yet, and gives what each holds. */
  open(): Promise<Awaited<ReturnType<Actions["open"]>>[]> {
    return this.inTurn(() => this.prepare());
  }

  ask<A extends keyof Actions>(
    action: A,
    ...parameters: Parameters<Actions[A]>
  ): ReturnType<Actions[A]> {
    return this.inTurn(async () => {
      await this.prepare();
      return this.send(action, parameters);
    }) as ReturnType<Actions[A]>;
  }

  stop(): void {
    this.generation++;
    if (!this.pending || this.isStarting) return;
    this.worker?.terminate();
    this.pending.reject(new Stopped());
    [this.worker, this.pending, this.opened] = [undefined, undefined, 0];
  }

  private inTurn<T>(work: () => Promise<T>): Promise<T> {
    const { generation } = this;
    const turn = this.queue.then(() =>
      generation === this.generation ? work() : Promise.reject(new Stopped()),
    );
    this.queue = turn.catch(() => {});
    return turn;
  }

  private async prepare(): Promise<Awaited<ReturnType<Actions["open"]>>[]> {
    if (!this.worker) {
      const { generation } = this;
      this.isStarting = true;
      await this.start().finally(() => {
        this.isStarting = false;
      });
      if (generation !== this.generation) throw new Stopped();
    }
    const files = [];
    for (; this.opened < this.inputs.length; this.opened++) {
      files.push(await this.send("open", [this.opened, this.inputs[this.opened]]));
    }
    return files as Awaited<ReturnType<Actions["open"]>>[];
  }

  private start(): Promise<unknown> {
    this.worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
    this.worker.onerror = () => this.pending?.resolve({ error: "the viewer's worker can't run" });
    this.worker.onmessage = ({ data: { done, warning, bytes } }) => {
      if (done) this.pending?.resolve(done);
      if (warning && !(this.isQuiet && this.opened < this.inputs.length)) showWarning(warning);
      if (bytes) element("progress").dispatchEvent(new CustomEvent("read", { detail: bytes }));
    };
    return this.answer();
  }

  private send(action: string, parameters: unknown[]): Promise<unknown> {
    this.worker?.postMessage({ action, parameters });
    return this.answer();
  }

  private async answer(): Promise<unknown> {
    const { result, error } = await new Promise<Done>((resolve, reject) => {
      this.pending = { resolve, reject };
    });
    this.pending = undefined;
    if (error !== undefined) throw new Error(error);
    return result;
  }
}

/** What the user waits for: listings and windows. */
export const quick = new Client();
/** Each of these reads whole tensors, so each has a worker that can be stopped alone. */
export const [statistics, comparison, conversion] = [
  new Client(true),
  new Client(true),
  new Client(true),
];
