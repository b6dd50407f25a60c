// The look at the tensor that is chosen.

import { computed, effect, signal, untracked } from "@preact/signals";
import { isNumeric } from "../types.js";
import { origins } from "./files.js";
import { chosen } from "./list.js";
import { Look, preferred } from "./look.js";
import { isSame, lane } from "./questions.js";

/** The sides of the chosen tensor that are shown. Of two that can't be laid over one another, that is one. */
export const sides = computed(() => {
  const [a, b] = (chosen.value?.items ?? []).map((item) => (item?.refusal ? undefined : item));
  const areApart = a && b && (!isSame(a.shape, b.shape) || isNumeric(a) !== isNumeric(b));
  return areApart ? (preferred.value === "b" ? [undefined, b] : [a, undefined]) : [a, b];
});

export const look = signal<Look | undefined>(undefined);

export function lookAgain(): void {
  look.value?.questions.stop();
  look.value = sides.value.some((item) => item?.elements)
    ? new Look(origins.value, sides.value)
    : undefined;
}

// Listing a file again costs no request, so it is done before a tensor is chosen.
effect(() => {
  const [all, controller] = [origins.value, new AbortController()];
  if (all.length > 0 && all.every(({ input }) => typeof input !== "string"))
    lane.ask(controller, all, "prepare").catch(() => {});
  return () => controller.abort();
});

effect(() => {
  if (sides.value && origins.value) untracked(lookAgain);
});
