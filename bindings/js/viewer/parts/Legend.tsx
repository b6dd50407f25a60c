// The statistics, and each scale of colors under its histogram.

import { colorAt, INF_COLOR, NAN_COLOR } from "../colors.js";
import type { Look } from "../model/look.js";
import { commonDigits, counted, grouped, rounded } from "../text.js";
import { isNumeric, type Layer, type Pick } from "../types.js";

export const LAYERS = { a: "A", b: "B", error: "B − A" };

export function Legend({ look }: { look: Look }) {
  if (!isNumeric(look.item)) return null;
  return (
    <div id="legends">
      {look.shown.value.map((layer) => (
        <section key={layer} data-layer={layer}>
          <Colors look={look} layer={layer} />
          <Numbers look={look} layer={layer} />
        </section>
      ))}
    </div>
  );
}

function Colors({ look, layer }: { look: Look; layer: Layer }) {
  const [scale, histogram] = [look.scales.value?.[layer], look.histograms.value?.answer[layer]];
  if (!scale) return <div class="colors" />;
  const levels = layer === "error" ? undefined : look.levels.value;
  const [low, high] = scale.range;
  const digits = 3 + commonDigits(low, high);
  const stops = levels
    ? ["#000", "#fff"]
    : Array.from({ length: 17 }, (_, nth) => colorAt(nth / 16, scale));
  const { counts = [], below = 0, above = 0 } = histogram ?? {};
  const most = Math.max(...counts);
  // Roots keep the tails in sight.
  const bars = counts.map((count, bin) =>
    count ? `M${bin} 1v${-Math.max(Math.sqrt(count / most), 0.04)}h.85V1z` : "",
  );
  const toggle = () => {
    look.isClipping.value = !look.isClipping.value;
  };
  return (
    <div class="colors">
      <svg
        viewBox={`0 0 ${counts.length || 1} 1`}
        preserveAspectRatio="none"
        role="img"
        aria-label="Histogram"
      >
        <path d={bars.join("")} />
      </svg>
      <i
        style={{
          background:
            look.view.value === "line" ? "" : `linear-gradient(to right, ${stops.join()})`,
        }}
      />
      <span>{rounded(low, digits)}</span>
      {below + above > 0 || !look.isClipping.value ? (
        <button
          type="button"
          class="link"
          title={`${grouped(below)} below and ${grouped(above)} above. Press to change that.`}
          onClick={toggle}
        >
          {look.isClipping.value ? `clips ${counted(below + above, "value")}` : "clip outliers"}
        </button>
      ) : (
        <span />
      )}
      <span>{rounded(high, digits)}</span>
    </div>
  );
}

function Numbers({ look, layer }: { look: Look; layer: Layer }) {
  const stats = look.summaries.value?.answer[layer]?.stats;
  const real = (value?: number | null, more = commonDigits(stats?.min ?? 0, stats?.max ?? 0)) =>
    typeof value === "number" ? rounded(value, 4 + more) : "–";
  const term = (label: string, text: string, pick?: Pick | false, color?: string) => (
    <div>
      <dt>
        {color && pick && <i style={{ background: color }} />}
        {label}
      </dt>
      <dd title={text}>
        {pick ? (
          <button
            type="button"
            class="link"
            aria-label={`Go to the ${color ? "next " : ""}${label}`}
            onClick={() => look.seek(layer, pick)}
          >
            {text}
          </button>
        ) : (
          text
        )}
      </dd>
    </div>
  );
  const hasRange = typeof stats?.min === "number";
  return (
    <dl>
      {term("min", stats?.integerRange?.[0] ?? real(stats?.min), hasRange && "min")}
      {term("max", stats?.integerRange?.[1] ?? real(stats?.max), hasRange && "max")}
      {term("mean", real(stats?.mean))}
      {term("std", real(stats?.std, 0))}
      {term("NaN", stats ? grouped(stats.nan) : "–", !!stats?.nan && "nan", NAN_COLOR)}
      {term("inf", stats ? grouped(stats.inf) : "–", !!stats?.inf && "inf", INF_COLOR)}
      {term("zeros", stats ? grouped(stats.zeros) : "–")}
    </dl>
  );
}
