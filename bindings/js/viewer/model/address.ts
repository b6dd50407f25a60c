// The page's address names the URLs that are open, and the tensor. No server sees that part of it.

import { effect } from "@preact/signals";
import { open, origins } from "./files.js";
import { originOf } from "./inputs.js";
import { choose, chosenName } from "./list.js";

async function read(): Promise<void> {
  const given = new URLSearchParams(location.hash.slice(1));
  const urls = [given.get("a"), given.get("b")].filter((url) => url !== null);
  if (urls.length === 0) return;
  await open(0, urls.map(originOf));
  if (given.has("tensor")) choose(given.get("tensor") ?? "");
}

export function followAddress(): void {
  read();
  addEventListener("hashchange", read);
  let hasOpened = false;
  effect(() => {
    hasOpened ||= origins.value.length > 0;
    const own = new URLSearchParams();
    for (const [side, { input }] of origins.value.entries())
      if (typeof input === "string") own.set("ab"[side], input);
    if (own.size > 0 && chosenName.value) own.set("tensor", chosenName.value);
    const hash = own.size > 0 ? `#${own}` : "";
    if (hasOpened && hash !== location.hash)
      history.replaceState(null, "", location.pathname + location.search + hash);
  });
}
