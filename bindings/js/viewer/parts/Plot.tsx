// A canvas that takes the pointer, fingers and keys.

import { effect } from "@preact/signals";
import { pointers, select } from "d3-selection";
import { type D3ZoomEvent, zoom, zoomIdentity } from "d3-zoom";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Look } from "../model/look.js";
import { plotSize } from "../model/viewport.js";
import type { Layer } from "../types.js";
import { useSize } from "./controls.js";
import { draw, MARGIN } from "./draw.js";

const STEPS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
  PageUp: [0, -20],
  PageDown: [0, 20],
};
const FINGER_PIXELS = 24;

/** Moves the cursor if the key is an arrow, ten times as far with Shift. */
export function stepOf(event: KeyboardEvent, look: Look): void {
  const step = STEPS[event.key as keyof typeof STEPS];
  if (!step) return;
  event.preventDefault();
  look.step(step.map((one) => one * (event.shiftKey ? 10 : 1)));
}

/** d3 tells how the hand has moved. Its own transform isn't the view, whose axes zoom apart. */
function followGestures(canvas: HTMLCanvasElement, look: Look): void {
  let last = zoomIdentity;
  const gestures = zoom<HTMLCanvasElement, unknown>().clickDistance(4).touchable(true);
  gestures.on("zoom", ({ transform, sourceEvent }: D3ZoomEvent<HTMLCanvasElement, unknown>) => {
    if (sourceEvent) {
      const all = pointers(sourceEvent, canvas);
      const to = [0, 1].map(
        (axis) => all.reduce((sum, point) => sum + point[axis], 0) / all.length,
      ) as [number, number];
      const [from, end] = [last.apply(transform.invert(to)), to].map((point) =>
        point.map((pixel, axis) => pixel - MARGIN[axis]),
      );
      look.viewport.move(transform.k / last.k, from, end);
    }
    last = transform;
  });
  gestures.on(
    "end",
    ({ sourceEvent }) => sourceEvent && select(canvas).call(gestures.transform, zoomIdentity),
  );
  select(canvas).call(gestures).on("dblclick.zoom", null);
}

export function Plot({ look, layer }: { look: Look; layer: Layer }) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const room = useRef<HTMLDivElement>(null);
  useSize(room, (width, height) => {
    const size = [width - MARGIN[0] - MARGIN[2], height - MARGIN[1] - MARGIN[3]].map((own) =>
      Math.max(own, 0),
    );
    if (String(size) !== String(plotSize.peek())) plotSize.value = size;
  });
  useLayoutEffect(() => {
    followGestures(canvas.current as HTMLCanvasElement, look);
    return effect(() => draw(canvas.current as HTMLCanvasElement, look, layer));
  }, []);
  // The browser puts the canvas on whole pixels, and a pixel shows what lies at its middle.
  const pointOf = ({ clientX, clientY }: MouseEvent) => {
    const { left, top } = (canvas.current as HTMLElement).getBoundingClientRect();
    const ratio = devicePixelRatio;
    const own = (pixel: number, edge: number) =>
      (Math.floor(pixel * ratio) - Math.round(edge * ratio) + 0.5) / ratio;
    return [own(clientX, left) - MARGIN[0], own(clientY, top) - MARGIN[1]];
  };
  const hover = (event: PointerEvent) => {
    const isOver = event.type !== "pointerleave" && event.pointerType !== "touch" && !event.buttons;
    look.pointer.value = isOver ? { layer, point: pointOf(event) } : undefined;
  };
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const ratio = { "+": 2, "=": 2, "-": 1 / 2, "0": 0 }[event.key];
    if (ratio === undefined) return stepOf(event, look);
    look.viewport.move(ratio);
    look.step([0, 0]);
  };
  return (
    <div class="plot" ref={room}>
      <canvas
        ref={canvas}
        tabIndex={0}
        aria-label="The elements. The arrows move the cursor, + and - zoom, and 0 shows all."
        data-ready={look.tilesOf(layer).length > 0}
        onPointerMove={hover}
        onPointerLeave={hover}
        onClick={(event) => {
          event.currentTarget.focus({ preventScroll: true });
          const isFinger = "pointerType" in event && event.pointerType === "touch";
          look.select(look.spotAt(layer, pointOf(event), isFinger ? FINGER_PIXELS : undefined));
        }}
        onDblClick={(event) => look.viewport.move(4, pointOf(event))}
        onKeyDown={onKeyDown}
      />
    </div>
  );
}
