// The first screen, and the ways to choose an input.

import { FORMATS } from "../../src/tables.js";
import { files, open, openSamples } from "../model/files.js";
import { originOf, originsOf } from "../model/inputs.js";
import type { Origin } from "../types.js";
import { Entry, FileButton } from "./controls.js";

const KINDS = [
  ["Models", "safetensors, PyTorch, GGUF, ONNX, LiteRT and ExecuTorch"],
  ["Arrays", "npy, npz, Zarr, HDF5, NetCDF and PNG"],
  ["Tables and messages", "Parquet, Arrow, JSON, and FlatBuffers with their schemas"],
];

export function Welcome() {
  return (
    <main id="welcome">
      <h1>tensorwire</h1>
      <h2>See a model, and what changed in it</h2>
      <p>Every tensor at a glance, down to each number. Your files stay on your machine.</p>
      <Chooser side={0} />
      <p>
        Nothing at hand?{" "}
        <button type="button" class="link" onClick={() => openSamples(1)}>
          Open a sample
        </button>
        , or{" "}
        <button type="button" class="link" onClick={() => openSamples(2)}>
          compare two
        </button>
        .
      </p>
      <dl title={FORMATS.map(({ name }) => name).join(", ")}>
        {KINDS.map(([kind, formats]) => (
          <div key={kind}>
            <dt>{kind}</dt>
            <dd>{formats}</dd>
          </div>
        ))}
      </dl>
    </main>
  );
}

export function Chooser({ side, onChosen }: { side: number; onChosen?(): void }) {
  const take = (origins: Origin[]) => {
    open(side, origins, files.value.length > 1 || side > 0);
    onChosen?.();
  };
  return (
    <div class="chooser">
      <b>Drop files or a folder here</b>
      <small>Shards, or a model and its data, open together. Two models are compared.</small>
      <div>
        <FileButton
          isPrimary
          label="Choose files"
          onFiles={(all) => take(originsOf(all.map((file) => [file])))}
        />
        <FileButton isFolder label="Choose a folder" onFiles={(all) => take([originOf(all)])} />
      </div>
      <Entry action="Open" onEnter={(url) => take([originOf(url)])}>
        <input
          name="text"
          type="url"
          required
          pattern="https?://.*"
          aria-label="URL"
          placeholder="https://…/model.safetensors"
        />
      </Entry>
    </div>
  );
}
